"""MiniHack, made to follow its seed, to report success, and to declare its symbols as categories."""

from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

# MiniHack's own default holds the whole map four times over, and a message as raw bytes.
DEFAULT_KEYS = ("chars_crop", "colors_crop", "inv_oclasses", "blstats")
BLANK, LAST_CHAR, EMPTY_SLOT = 32, 127, 18
# Whole maps of glyphs are not among these: they would be ten million categories.
SYMBOLS = ("chars", "chars_crop", "specials", "specials_crop", "glyphs_crop", "inv_glyphs", "inv_oclasses")


class TidyMiniHack(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Repeats the last observation in place of the blank one that ends every episode, which would always surprise.

    Running out of steps is a termination in MiniHack; here it is a truncation only.
    """

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        task: Any = env.unwrapped
        self._task = task
        self._level_seeds = task._level_seeds
        task._level_seeds = None  # MiniHack would draw one from Python's global generator
        self._last_obs: Any = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        from nle.env import NLE

        if seed is not None:
            self.np_random = np.random.default_rng(seed)
        level = int(self.np_random.choice(self._level_seeds) if self._level_seeds else self.np_random.integers(2**63))
        NLE.seed(self._task, level, level, reseed=False)  # the MultiRoom tasks' own `seed` calls old Gym's
        if hasattr(self._task, "minigrid_env"):  # which lays out their rooms
            self._task.minigrid_env.reset(seed=level)
        obs, info = self.env.reset(options=options)
        self._last_obs = deepcopy(obs)  # NetHack writes over its arrays
        return deepcopy(obs), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        status = info["end_status"]
        if not terminated:
            self._last_obs = deepcopy(obs)
        elif status == self._task.StepStatus.ABORTED:
            terminated, truncated = False, True
        info.setdefault("is_success", status == self._task.StepStatus.TASK_SUCCESSFUL)  # a subclass may have its own
        return deepcopy(self._last_obs), reward, terminated, truncated, info


class MiniHackView(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Shows DEFAULT_KEYS, unless the user has chosen what is seen. There 0 stands for nothing, which is learned best.

    With `keeps_other_keys`, the wrappers beneath still get all of MiniHack's own.
    """

    def __init__(self, env: gym.Env, keeps_other_keys: bool = False) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, keeps_other_keys=keeps_other_keys)
        super().__init__(env)
        task: Any = env.unwrapped
        is_bare = env.observation_space is task.observation_space
        self._is_our_view = task.spec and "observation_keys" not in task.spec.kwargs and is_bare
        if self._is_our_view:
            _observe_only(task, (*DEFAULT_KEYS, *(task._minihack_obs_keys if keeps_other_keys else ())))
        if isinstance(env.observation_space, spaces.Dict):
            parts = {key: _declared(key, space) for key, space in env.observation_space.items()}
            if self._is_our_view:
                parts = {key: parts[key] for key in DEFAULT_KEYS}
                shape = parts["chars_crop"].shape or ()
                parts["chars_crop"] = spaces.MultiDiscrete(np.full(shape, LAST_CHAR - BLANK + 1))
            self.observation_space = spaces.Dict(parts)

    def observation(self, obs: Any) -> Any:
        if not self._is_our_view:
            return obs
        chars, slots = obs["chars_crop"].clip(BLANK, LAST_CHAR) - BLANK, (obs["inv_oclasses"] + 1) % (EMPTY_SLOT + 1)
        return {key: obs[key] for key in DEFAULT_KEYS} | {"chars_crop": chars, "inv_oclasses": slots}


def _observe_only(task: Any, keys: tuple[str, ...]) -> None:
    from nle.env.base import NLE_SPACE_ITEMS

    task._minihack_obs_keys = list(dict.fromkeys(keys))
    task.observation_space = spaces.Dict(task._get_obs_space_dict(dict(NLE_SPACE_ITEMS)))


def _declared(key: str, space: gym.Space) -> gym.Space:
    """What a wrapper has rescaled is no longer a symbol."""
    if key in SYMBOLS and isinstance(space, spaces.Box) and space.low.dtype.kind in "iu":
        return spaces.MultiDiscrete(space.high.astype(np.int64) + 1)
    return space
