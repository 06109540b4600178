"""What a bonus reads. It knows which rows follow one another, so that a shared observation is encoded once."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from icm.rollout.rollout import Rollout
from icm.rollout.storage import Observations
from icm.system.nested import take_rows

RUN_LENGTH = 8  # consecutive steps that are drawn together: 9 pictures rather than 16


class Transitions(NamedTuple):
    """Rows of (obs, next obs, action), normalised as the policy sees them unless the bonus is `exact`."""

    obs: Observations
    next_obs: Observations
    action: Tensor
    successors: np.ndarray | None = None  # if known: for each row, the row whose obs is its next obs, or -1

    @classmethod
    def of(cls, rollout: Rollout) -> "Transitions":
        return cls(rollout.obs, rollout.next_obs, rollout.action, successor_rows(rollout.is_first))

    def take(self, rows: slice | Tensor) -> "Transitions":
        successors = None if self.successors is None else successors_among(self.successors, rows)
        return Transitions(*take_rows((self.obs, self.next_obs, self.action), rows), successors)


def successor_rows(starts: Tensor) -> np.ndarray:
    """For each row, the row of the same episode's next step, or -1. `starts` is [time, env]."""
    steps, envs = starts.shape
    later = np.where(starts.numpy()[1:].ravel(), -1, np.arange(envs, steps * envs))
    return np.concatenate([later, np.full(envs, -1)])


def successors_among(successors: np.ndarray, rows: slice | Tensor) -> np.ndarray:
    """The same for a selection of the rows, by their places in it."""
    if isinstance(rows, slice):
        start, stop, _ = rows.indices(len(successors))
        return np.where((successors[rows] >= 0) & (successors[rows] < stop), successors[rows] - start, -1)
    chosen = rows.numpy()
    places = chosen.argsort()
    found = places[np.searchsorted(chosen, successors[chosen], sorter=places).clip(max=len(chosen) - 1)]
    return np.where(chosen[found] == successors[chosen], found, -1)


def shuffled_runs(rows: int, num_envs: int) -> Tensor:
    """Every row once, in short runs of one environment's consecutive steps."""
    runs = torch.arange(rows).view(-1, num_envs).T.flatten().split(RUN_LENGTH)
    return torch.cat([runs[index] for index in torch.randperm(len(runs)).tolist()])
