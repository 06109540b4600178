"""Which rows of a rollout follow one another, so that an observation need not be encoded for both sides of a pair."""

import numpy as np
import torch
from torch import Tensor

RUN_LENGTH = 8  # consecutive steps that are drawn together: 9 pictures rather than 16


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
