"""Wrappers that presets name. Users may name them too, in `env.wrappers`."""

from collections.abc import Sequence

import gymnasium as gym
import numpy as np


class SelectObservations(gym.ObservationWrapper):
    """Keeps the given indices of a flat Box observation, and hides the rest."""

    def __init__(self, env: gym.Env, indices: Sequence[int]) -> None:
        super().__init__(env)
        space, self._indices = env.observation_space, np.array(indices)
        if not isinstance(space, gym.spaces.Box) or len(space.shape) != 1:
            raise ValueError(f"it needs a flat Box observation, not {space}")
        if self._indices.ndim != 1 or not np.isin(self._indices, np.arange(space.shape[0])).all():
            raise ValueError(f"indices must be a list of numbers between 0 and {space.shape[0] - 1}, not {indices}")
        self.observation_space = gym.spaces.Box(
            space.low[self._indices], space.high[self._indices], dtype=space.low.dtype
        )

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return observation[self._indices]
