"""Finding an environment's action mask, by whichever convention it follows."""

from typing import Any

import gymnasium as gym
import numpy as np

from icm.envs.spaces.actions import BadMask, NotFlags
from icm.envs.spaces.spaces import Spaces

METHOD = "action_masks"


class MaskReader:
    """`info["action_mask"]`, else that key of the observation, else sb3-contrib's `action_masks()`."""

    def __init__(self, env: gym.Env, spaces: Spaces) -> None:
        self._spaces = spaces
        method = env.get_wrapper_attr(METHOD) if env.has_wrapper_attr(METHOD) else None
        self._method = method if callable(method) and spaces.looks_beyond_info else None
        self.source: str | None = None  # where the last mask came from
        self.drops_unfit_method = False  # for an agent that an earlier release trained that way
        self.beyond_info = bool(spaces.mask_leaves or self._method)

    def __call__(self, obs: Any, info: Any) -> np.ndarray | None:
        """A flag for each choice, or None if there is no mask."""
        actions = self._spaces.actions
        if not actions.choices:
            return None
        if info and info.get("action_mask") is not None:
            self.source = 'info["action_mask"]'
            return actions.read_mask(info["action_mask"], self.source)
        if self._spaces.mask_leaves:
            self.source = 'obs["action_mask"]'
            return actions.read_mask(self._spaces.mask_in(obs), self.source)
        mask = self._method() if self._method else None
        return None if mask is None else self._from_method(mask)

    def _from_method(self, mask: Any) -> np.ndarray | None:
        try:
            allowed = self._spaces.actions.read_mask(mask, f"{METHOD}()")
        except BadMask as error:
            if self.source or isinstance(error, NotFlags):
                raise
            if not self.drops_unfit_method:
                raise BadMask(f"{error}. A wrapper that changes the actions needs its own {METHOD}()") from None
            self._method = None
            return None
        self.source = f"{METHOD}()"
        return allowed
