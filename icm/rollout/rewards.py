"""From the environment's reward to the one that is trained on, before any bonus."""

import torch
from torch import Tensor

from icm.config.settings import EnvSettings
from icm.maths.normalize import RewardNormalizer
from icm.rollout.rollout import Rollout


class RewardScaler:
    def __init__(self, env: EnvSettings, gamma: float, weight: float) -> None:
        self.normalizer = RewardNormalizer(env.num_envs, gamma)
        self._normalizes, self._weight = env.normalize_reward, weight
        self._component_weights = torch.tensor(env.reward_weights or (1.0,))

    def __call__(self, rollout: Rollout, scaled: Tensor | None = None) -> dict[str, float]:
        """Fills the rollout's `rewards`, from `scaled` if that has been done already, and returns figures to log."""
        fields, count = rollout.fields, len(self._component_weights)
        given = fields.extrinsic[..., :count] * self._component_weights
        if scaled is None:
            scaled = self.normalizer(given, fields.masks[:-1]) if self._normalizes else given
        rewards = scaled * self._weight
        fields.rewards.zero_()
        fields.rewards[..., :count] = rewards
        total = given.sum(-1)
        return {
            "reward/mean": float(total.mean()),
            "reward/min": float(total.min()),
            "reward/max": float(total.max()),
            "reward/trained_abs_mean": float(rewards.sum(-1).abs().mean()),
        }
