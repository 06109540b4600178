"""Dynamics learned from the real episodes alone. The observation serves as the state."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from icm.envs.spaces.trees import categories, leaf_name, leaves
from icm.errors import InputError
from icm.model_based.corrections import Corrections
from icm.model_based.real import RealEpisode
from icm.model_based.steps import REWARD, TERMINATED, StepLayout, flat, outcome_of

MAX_STATE_SIZE = 1024


class LearnedModel:
    def __init__(self, real: gym.Env, name: str, horizon: int) -> None:
        self._real, self._horizon = real, horizon
        for path, leaf in leaves(real.observation_space):
            if not isinstance(leaf, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
                raise InputError(
                    f"adapt.model=learned cannot predict the observation '{leaf_name(path, 'obs')}' of {name}, a "
                    f"{type(leaf).__name__}. It takes Box, Discrete, MultiDiscrete and MultiBinary."
                )
        if (size := spaces.flatdim(real.observation_space)) > MAX_STATE_SIZE:
            raise InputError(
                f"adapt.model=learned predicts at most {MAX_STATE_SIZE:,} numbers, and the observation of {name} has "
                f"{size:,}. Use a second environment as the model."
            )
        self.layout = StepLayout(size, (), real.action_space)

    def read_state(self, obs: Any) -> np.ndarray:
        return flat(self._real.observation_space, obs)

    def replay(self, episode: RealEpisode) -> np.ndarray:
        """Before anything is learned, a step changes nothing and pays nothing."""
        return np.stack([outcome_of(state, 0.0, False) for state in episode.states])

    def corrected(self, corrections: Corrections) -> gym.Env:
        return LearnedEnv(self._real.observation_space, self._real.action_space, corrections, self._horizon)


class LearnedEnv(gym.Env):
    """Short episodes, each from a state that was really visited, because errors add up (Janner et al., 2019)."""

    def __init__(self, observations: gym.Space, actions: gym.Space, corrections: Corrections, horizon: int) -> None:
        assert corrections.residual is not None
        self.observation_space, self.action_space = observations, actions
        self._corrections, self._network, self._horizon = corrections, corrections.residual, horizon
        bounds = spaces.flatten_space(observations)
        assert isinstance(bounds, spaces.Box)
        self._low, self._high = bounds.low.astype(np.float64), bounds.high.astype(np.float64)
        self._whole = np.zeros(len(self._low), bool)
        self._one_hots: list[slice] = []
        first = 0
        for _, leaf in leaves(observations):
            one_hot = isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete)
            for size in categories(leaf)[1] if one_hot else [spaces.flatdim(leaf)]:
                self._whole[first : first + size] = np.dtype(leaf.dtype).kind != "f"
                if one_hot:
                    self._one_hots.append(slice(first, first + size))
                first += size
        self._state, self._steps = np.zeros(first), 0
        self._rewards = 0.0, 0.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self._steps, experience = 0, self._corrections.experience
        if len(experience):
            self._state = experience.inputs[self.np_random.integers(len(experience)), : len(self._state)]
            self._rewards = experience.gaps[:, REWARD].min(), experience.gaps[:, REWARD].max()
        return self._move_to(self._state), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        step_input = self._corrections.layout.input_of(self._state, action)
        gap = self._network.predict(step_input)
        # PPO would seek out any place where the network invents a reward that was never paid.
        reward = min(max(gap[REWARD], self._rewards[0]), self._rewards[1]) - self._corrections.cost(step_input)
        self._steps += 1
        obs = self._move_to(self._state + gap[:REWARD])
        return obs, reward, bool(gap[TERMINATED] > 0.5), self._steps >= self._horizon, {}

    def _move_to(self, state: np.ndarray) -> Any:
        """To the nearest that the observation space holds."""
        self._state = np.minimum(np.maximum(np.where(self._whole, state.round(), state), self._low), self._high)
        for columns in self._one_hots:
            self._state[columns] = 0
            self._state[columns.start + state[columns].argmax()] = 1
        return spaces.unflatten(self.observation_space, self._state)
