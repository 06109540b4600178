"""All that an agent needs to know of an environment, in a form that can be saved and outlive it."""

import logging
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from icm.config.settings import EnvSettings
from icm.envs.families.minigrid import with_category_grids, with_missions_as_text
from icm.envs.foreign import space_problem
from icm.envs.spaces.actions import ActionLayout, BadMask
from icm.envs.spaces.leaf_kinds import may_be_a_map
from icm.envs.spaces.observations import ObservationLayout
from icm.envs.spaces.readings import Readings
from icm.envs.spaces.trees import KeyPath, leaf_name, leaves, pick, space_from_state, space_to_state
from icm.errors import EnvError, InputError

MASK_KEY = "action_mask"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Spaces:
    observations: ObservationLayout
    actions: ActionLayout
    looks_beyond_info: bool = False  # for a mask

    @classmethod
    def of(cls, env: gym.Env, settings: EnvSettings) -> "Spaces":
        if problem := space_problem(env):
            raise InputError(f"{settings.id} {problem}")
        space = with_category_grids(env, keep=set(settings.obs_kinds))
        space = with_missions_as_text(env, space) if settings.read_text else space
        texts = [leaf_name(path, "obs") for path, leaf in leaves(space) if isinstance(leaf, gym.spaces.Text)]
        maps = [leaf_name(path, "obs") for path, leaf in leaves(space) if settings.float_maps and may_be_a_map(leaf)]
        kinds = dict.fromkeys(texts if settings.read_text else (), "words") | dict.fromkeys(maps, "flags")
        layout = ObservationLayout(space, kinds | settings.obs_kinds, settings.frame_stack, not settings.strict_spaces)
        return cls(layout, ActionLayout(env.action_space), settings.masks == "auto")

    def reading(self, readings: Readings) -> "Spaces":
        return replace(self, observations=self.observations.reading(readings))

    @cached_property
    def mask_leaves(self) -> dict[KeyPath, gym.Space]:
        """The leaves under the observation's `action_mask`, if between them they have a flag for each choice."""
        found = {path: leaf for path, leaf in leaves(self.observations.space) if path[:1] == (MASK_KEY,)}
        size = sum(math.prod(leaf.shape or ()) for leaf in found.values())
        return found if self.looks_beyond_info and size == self.actions.num_choices else {}

    def require_fitting_mask_key(self) -> None:
        """Where no other mask has come, so that a run would go on unmasked."""
        has_key = any(path[:1] == (MASK_KEY,) for path, _ in leaves(self.observations.space))
        if has_key and self.looks_beyond_info and self.actions.choices and not self.mask_leaves:
            raise InputError(
                f"The observation's '{MASK_KEY}' does not have one flag for each of the {self.actions.num_choices} "
                "choices. Make it so, or rename it if it is no mask."
            )

    def mask_in(self, obs: Any) -> np.ndarray | None:
        if not self.mask_leaves:
            return None
        try:
            return np.concatenate([np.ravel(pick(obs, path)) for path in self.mask_leaves])
        except (LookupError, TypeError):
            raise BadMask(f"observation has no '{MASK_KEY}'") from None

    def left_out(self) -> dict[str, str]:
        """The type of each observation leaf that the agent does not see, by name."""
        named = {leaf_name(path, "obs"): leaf for path, leaf in leaves(self.observations.space)}
        ignored = [name for name, kind in self.observations.kinds.items() if kind == "ignore"]
        return {name: getattr(named[name], "type_name", type(named[name]).__name__) for name in ignored}

    def require_same_as(self, saved: "Spaces", owner: str) -> None:
        """Weights only mean something on the parts, shapes and choices that they were trained on."""
        for what, ours, theirs in zip(("observations", "actions"), self.outline(), saved.outline(), strict=True):
            if ours != theirs:
                raise InputError(f"{owner} was trained on {what} {theirs}, but this environment has {ours}.")

    def outline(self) -> tuple[str, str]:
        observations, actions = self.observations.given, self.actions
        parts = [f"{leaf.name}: {leaf.kind} {leaf.shape}" for leaf in observations.leaves]
        if observations.code_counts.size:
            parts.append(f"{observations.code_counts.sum()} categories")
        if observations.frames > 1:
            parts.append(f"{observations.frames} frames")
        return f"[{', '.join(parts)}]", f"[choices {actions.choices}, {actions.num_continuous} continuous]"

    def state_dict(self) -> dict[str, Any]:
        return {
            "observation_space": space_to_state(self.observations.space),
            "kinds": self.observations.kinds,
            "frames": self.observations.frames,
            "any_shape": self.observations.any_shape,
            "readings": self.observations.readings.state_dict(),
            "action_space": space_to_state(self.actions.space),
            "reads_mask_key": self.looks_beyond_info,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Spaces":
        space, readings = space_from_state(state["observation_space"]), Readings.from_state(state["readings"])
        layout = ObservationLayout(space, state["kinds"], state["frames"], state["any_shape"], readings)
        return cls(layout, ActionLayout(space_from_state(state["action_space"])), state["reads_mask_key"])


class SpaceWatch:
    """Notices an environment whose spaces change. A network's inputs and outputs cannot."""

    def __init__(self, env: gym.Env, spaces: Spaces) -> None:
        self._env, self._actions = env, spaces.actions
        self._observation_sizes = _sizes(spaces.observations.space)
        self._checked: Any = None
        self._checked_size: Any = None  # a Discrete's `n` may be changed in place
        self._warned, self._is_lenient = False, spaces.observations.any_shape

    def check_actions(self, warn: bool = True) -> None:
        space, layout = self._env.action_space, self._actions
        if self._is_lenient or (space is self._checked and getattr(space, "n", None) is self._checked_size):
            return
        self._checked, self._checked_size = space, getattr(space, "n", None)
        now = ActionLayout(space)
        if (now.choices, now.num_continuous) != (layout.choices, layout.num_continuous):
            raise EnvError(
                f"The environment's action space has changed from {layout.description} to {now.description}. "
                'Declare the largest one, and rule actions out with a mask, such as info["action_mask"].'
            )
        if warn and not self._warned and space != layout.space:
            self._warned = True
            log.warning(
                "The environment's action space is now %s. Actions still come from %s.", space, layout.description
            )

    def explain(self) -> None:
        """After a failure: raise the likelier cause instead, if a space has changed."""
        if space_problem(self._env):  # the failure came before they were set
            return
        self.check_actions(warn=False)
        now = self._env.observation_space
        if _sizes(now) != self._observation_sizes:
            raise EnvError(
                f"The environment's observation space has changed, to {' '.join(str(now).split()):.200}. "
                "Declare the largest one, and pad the observations to fit it."
            )


def _sizes(space: gym.Space) -> list[Any]:
    return [leaf.n if isinstance(leaf, gym.spaces.Discrete) else leaf.shape for _, leaf in leaves(space)]
