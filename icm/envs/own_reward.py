"""The task's own reward, from beneath Gymnasium's NormalizeReward, whose scale drifts from episode to episode."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import NormalizeReward

from icm.envs.rewards import read_reward
from icm.envs.wrapper_state import wrappers_of


class _Unlisted(gym.Wrapper):
    """No part of the environment's spec, which builds the environment as the user wrote it."""

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec


class _RewardTap(_Unlisted):
    """Adds up the rewards that pass, since a wrapper further out may take several steps for one."""

    total = 0.0

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.total += read_reward(result[1])
        return result


class OwnReward(_Unlisted):
    """Outermost. `step` gives the task's own reward, and leaves two other forms of it behind.

    `normalized` is what the wrappers made of it. `shaped` is the same without the drift: the task's own reward, plus
    whatever wrappers outside the normaliser added or clipped, in the task's units.
    """

    def __init__(self, env: gym.Env, normalizer: NormalizeReward) -> None:
        super().__init__(env)
        self._normalizer = normalizer
        self._tap = normalizer.env = _RewardTap(normalizer.env)
        self.normalized = self.shaped = 0.0

    def step(self, action: Any) -> Any:
        self._tap.total = 0.0
        obs, reward, *rest = self.env.step(action)
        own, self.normalized = self._tap.total, read_reward(reward)
        scale = float(np.sqrt(self._normalizer.return_rms.var + self._normalizer.epsilon))
        self.shaped = own if self.normalized == own / scale else self.normalized * scale
        return obs, own, *rest


def with_own_reward(env: gym.Env) -> gym.Env:
    normalizers = [one for one in wrappers_of(env) if isinstance(one, NormalizeReward)]
    is_tapped = any(isinstance(one, OwnReward) for one in wrappers_of(env))
    return OwnReward(env, normalizers[-1]) if normalizers and not is_tapped else env
