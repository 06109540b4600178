"""The curiosity model's doubt about stored rows. It says where to return to, and which steps to replay."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from icm.experience.store import Experience


class StoredDoubt(NamedTuple):
    experience: Experience
    doubt_at: Callable[[dict[str, torch.Tensor]], np.ndarray]

    def favour(self, rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Places among the rows, drawn by the squared doubt at their observations. One no longer held gets the mean."""
        weights, is_held = np.ones(len(rows)), rows >= self.experience.first
        if is_held.any():
            seen = self.experience.observations(rows[is_held])
            doubts = self.doubt_at({name: torch.from_numpy(part) for name, part in seen.items()})
            weights[is_held] = np.square(doubts, dtype=np.float64)
            weights[~is_held] = weights[is_held].mean()
        return rng.choice(len(rows), count, p=weights / weights.sum())
