"""Wrappers that presets name. Users may name them too, in `env.wrappers`."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from icm.envs.spaces.leaf_kinds import image_axes


def _part_of(space: gym.Space, indices: Sequence[int]) -> gym.spaces.Box:
    chosen = np.array(indices)
    if not isinstance(space, gym.spaces.Box) or len(space.shape) != 1:
        raise ValueError(f"it needs a flat Box observation, not {space}")
    if chosen.ndim != 1 or chosen.dtype.kind != "i" or not np.isin(chosen, np.arange(space.shape[0])).all():
        raise ValueError(f"indices must be a list of numbers between 0 and {space.shape[0] - 1}, not {indices}")
    return gym.spaces.Box(space.low[chosen], space.high[chosen], dtype=space.low.dtype)


class SelectObservations(gym.ObservationWrapper, RecordConstructorArgs):
    """Keeps the given indices of a flat Box observation, and hides the rest."""

    def __init__(self, env: gym.Env, indices: Sequence[int]) -> None:
        RecordConstructorArgs.__init__(self, indices=indices)
        super().__init__(env)
        self._indices, self.observation_space = np.array(indices), _part_of(env.observation_space, indices)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return observation[self._indices]


class NameObservations(gym.ObservationWrapper, RecordConstructorArgs):
    """Turns a flat Box observation into a Dict: each keyword names a list of indices."""

    def __init__(self, env: gym.Env, **parts: Any) -> None:
        RecordConstructorArgs.__init__(self, **parts)
        super().__init__(env)
        self.observation_space = gym.spaces.Dict(
            {name: _part_of(env.observation_space, indices) for name, indices in parts.items()}
        )
        self._parts = {name: np.array(indices) for name, indices in parts.items()}

    def observation(self, observation: np.ndarray) -> dict[str, np.ndarray]:
        return {name: observation[indices] for name, indices in self._parts.items()}


class LanderEndings(gym.Wrapper, RecordConstructorArgs):
    """Gives LunarLander an `end_reason`: `landed`, `crash`, or `off_screen`."""

    def __init__(self, env: gym.Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if terminated:
            hit_the_ground = self.env.get_wrapper_attr("game_over")
            reason = "landed" if float(reward) > 0 else "crash" if hit_the_ground else "off_screen"
            info = info | {"end_reason": reason, "is_success": reason == "landed"}
        return obs, reward, terminated, truncated, info


class NoisyTV(gym.Wrapper, RecordConstructorArgs):
    """Adds one action, which fills a new part of the observation, `tv`, with fresh noise for that step.

    Meanwhile the environment takes `idle_action`, so watching costs time and gains nothing.
    """

    def __init__(self, env: gym.Env, idle_action: int, size: int = 32) -> None:
        RecordConstructorArgs.__init__(self, idle_action=idle_action, size=size)
        super().__init__(env)
        actions, seen = env.action_space, env.observation_space
        if not isinstance(actions, gym.spaces.Discrete) or not actions.contains(idle_action):
            raise ValueError(f"it needs a Discrete action space that holds idle_action={idle_action}, not {actions}")
        self._idle_action, self._watch_action, self._size = idle_action, actions.start + actions.n, size
        self._in_parts = isinstance(seen, gym.spaces.Dict)
        parts = dict(seen.spaces) if isinstance(seen, gym.spaces.Dict) else {"obs": seen}
        self.observation_space = gym.spaces.Dict(parts | {"tv": gym.spaces.MultiBinary(size)})
        self.action_space = gym.spaces.Discrete(actions.n + 1, start=actions.start)
        self._noise = np.random.default_rng()
        if env.has_wrapper_attr("action_masks") and (mask_beneath := env.get_wrapper_attr("action_masks")):
            self.action_masks = lambda: np.append(mask_beneath(), True)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        if seed is not None:  # a generator of its own, so that watching does not change the level
            self._noise = np.random.default_rng([seed, self._size])
        obs, info = self.env.reset(seed=seed, options=options)
        return self._with_tv(obs, info, watching=False)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        watching = bool(action == self._watch_action)
        obs, reward, terminated, truncated, info = self.env.step(self._idle_action if watching else action)
        obs, info = self._with_tv(obs, info, watching)
        return obs, reward, terminated, truncated, info | {"watching_tv": watching}

    def _with_tv(self, obs: Any, info: dict, watching: bool) -> tuple[dict, dict]:
        screen = self._noise.integers(2, size=self._size, dtype=np.int8) if watching else np.zeros(self._size, np.int8)
        if info.get("action_mask") is not None:
            info = info | {"action_mask": np.append(info["action_mask"], np.int8(1))}
        return {**(obs if self._in_parts else {"obs": obs}), "tv": screen}, info


class WhiteNoise(gym.ObservationWrapper, RecordConstructorArgs):
    """Replaces the bottom `share` of a picture with fresh noise at every step, which nothing can predict."""

    def __init__(self, env: gym.Env, share: float = 0.4) -> None:
        RecordConstructorArgs.__init__(self, share=share)
        super().__init__(env)
        space = env.observation_space
        if not isinstance(space, gym.spaces.Box) or space.dtype != np.uint8 or len(space.shape) < 2:
            raise ValueError(f"it needs a picture, as a Box of uint8, not {space}")
        if not 0 <= share <= 1:
            raise ValueError(f"share must be between 0 and 1, not {share}")
        vertical = image_axes(space.shape)[-2]
        clear_rows = round(space.shape[vertical] * (1 - share))
        self._covered = (*[slice(None)] * vertical, slice(clear_rows, None))
        self._low, self._high = int(space.low.max()), int(space.high.min())
        self._noise = np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        if seed is not None:  # a generator of its own, so that the task's own draws stay as they were
            self._noise = np.random.default_rng([seed, 1])
        return super().reset(seed=seed, options=options)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        picture = np.array(observation)
        covered = picture[self._covered]
        covered[...] = self._noise.integers(self._low, self._high, covered.shape, np.uint8, endpoint=True)
        return picture
