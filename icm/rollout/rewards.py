"""From the environment's reward to the one that is trained on, before any bonus."""

import torch

from icm.config.settings import EnvSettings
from icm.maths.normalize import ReturnScaler, RewardNormalizer
from icm.rollout.rollout import Rollout


class RewardScaler:
    def __init__(self, env: EnvSettings, normalizer: RewardNormalizer, weight: float) -> None:
        self.normalizer = normalizer
        self._normalizes, self._weight = env.normalize_reward, weight
        self._component_weights = torch.tensor(env.reward_weights or (1.0,))

    def __call__(self, rollout: Rollout, largest_known: float = 0.0) -> dict[str, float]:
        """Fills the rollout's `rewards`, and returns figures to log."""
        if isinstance(self.normalizer, ReturnScaler):
            self.normalizer.expect(largest_known)
        fields, count = rollout.fields, len(self._component_weights)
        given = fields.extrinsic[..., :count] * self._component_weights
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
