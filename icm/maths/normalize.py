"""Running statistics, and the rescalings built on them."""

from typing import Any

import torch
from torch import Tensor

from icm.maths.returns import discounted_sums

LIMIT = 10.0  # normalised observations and rewards are clipped here, so that one outlier cannot wreck an update
TINY = 1e-8


def standardize(values: Tensor, least_std: float = 0.0) -> Tensor:
    """Zero mean and unit spread; zeros when all values are equal, or there is only one."""
    precise = values.double()
    return ((precise - precise.mean()) / (precise.std(correction=0).clamp(min=least_std) + TINY)).to(values.dtype)


class RunningMoments:
    """Mean and variance of all rows seen (Chan et al.'s merge).

    There is no prior: one of mean 0 would inflate the variance of values that lie far from 0.
    """

    def __init__(self, size: int) -> None:
        self.count = 0
        self.mean = torch.zeros(size, dtype=torch.float64)
        self.variance = torch.zeros(size, dtype=torch.float64)

    def update(self, rows: Tensor) -> None:
        rows = rows.double()
        mean = rows.mean(0)
        mean, variance = mean.cpu(), (rows - mean).square().mean(0).cpu()
        self.count += len(rows)
        share = len(rows) / self.count
        gap = mean - self.mean
        self.mean = self.mean + share * gap
        self.variance = (1 - share) * self.variance + share * variance + share * (1 - share) * gap**2

    @property
    def std(self) -> Tensor:
        return (self.variance + TINY).sqrt()

    def state_dict(self) -> dict[str, Any]:
        return {"count": self.count, "mean": self.mean.clone(), "variance": self.variance.clone()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.count, self.mean, self.variance = state["count"], state["mean"], state["variance"]


class RewardNormalizer:
    """Divides rewards by the spread of their running discounted sum, so that values stay of order 1.

    The components of a reward share the spread of their total, which keeps their proportions.
    """

    def __init__(self, num_envs: int, gamma: float) -> None:
        self.gamma = gamma
        self.moments = RunningMoments(1)
        self.open_sums = torch.zeros(num_envs, 1)

    def __call__(self, rewards: Tensor, masks: Tensor) -> Tensor:
        """`rewards` is [T, N, components]; `masks` is [T, N, 1], and 0 at the first step of an episode."""
        self._take_in(rewards, masks)
        # Sums that hardly vary would otherwise push every reward into the clip, and erase their differences.
        spread = torch.maximum(self.moments.std, self.moments.mean.abs() / 4)
        scaled = rewards / spread.float()
        if scaled.shape[-1] == 1:
            return scaled.clamp(-LIMIT, LIMIT)
        return scaled * (LIMIT / scaled.abs().amax(-1, keepdim=True)).clamp(max=1)  # or a sum could change its sign

    def _take_in(self, rewards: Tensor, masks: Tensor) -> Tensor:
        """Returns the running discounted sums."""
        discounts = self.gamma * masks
        terms = rewards.sum(-1, keepdim=True)
        terms[0] += discounts[0] * self.open_sums
        sums = discounted_sums(terms.flip(0), discounts.flip(0))
        self.open_sums = sums[0].clone()
        self.moments.update(sums.flatten(0, 1))
        return sums

    def state_dict(self) -> dict[str, Any]:
        return {"moments": self.moments.state_dict(), "open_sums": self.open_sums.clone()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.moments.load_state_dict(state["moments"])
        self.open_sums = state["open_sums"]


class ReturnScaler(RewardNormalizer):
    """Multiplies all rewards by one positive factor, size / max(the best discounted sum, their recent RMS).

    A rare reward has a tiny spread, so dividing by that would make it huge. And nothing is clipped, which would change
    what is best.
    """

    def __init__(self, num_envs: int, gamma: float, size: float) -> None:
        super().__init__(num_envs, gamma)
        self._size = size
        self._best = self._mean_square = 0.0

    def expect(self, reward: float) -> None:
        """One that another policy has found. Until a reward is known, even tiny costs are scaled up to `size`."""
        self._best = max(self._best, reward)

    def __call__(self, rewards: Tensor, masks: Tensor) -> Tensor:
        sums = self._take_in(rewards, masks).double()
        mean_square = float(sums.square().mean())
        self._best = max(self._best, float(sums.max()))
        self._mean_square = max(mean_square, 0.9 * self._mean_square + 0.1 * mean_square)
        largest = max(self._best, self._mean_square**0.5)
        return (rewards.double() * (self._size / largest)).float() if largest else rewards

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"best": self._best, "mean_square": self._mean_square}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._best, self._mean_square = state.get("best", 0.0), state.get("mean_square", 0.0)
