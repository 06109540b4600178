"""Which rows of a rollout follow one another, so that a picture need not be encoded for both sides of a pair."""

import torch
from torch import Tensor

RUN_LENGTH = 8  # consecutive steps that are drawn together: 9 pictures rather than 16


def successor_rows(starts: Tensor) -> Tensor:
    """For each row, the row of the same episode's next step, or -1. `starts` is [time, env]."""
    rows = torch.arange(starts.numel()).view(starts.shape)
    return torch.cat([rows[1:].masked_fill(starts[1:], -1), torch.full_like(rows[:1], -1)]).flatten()


def successors_among(successors: Tensor, rows: slice | Tensor) -> Tensor:
    """The same for a selection of the rows, by their places in it."""
    chosen = torch.arange(*rows.indices(len(successors))) if isinstance(rows, slice) else rows
    ascending, places = chosen.sort()
    found = torch.searchsorted(ascending, successors[chosen]).clamp_(max=len(chosen) - 1)
    return torch.where(ascending[found] == successors[chosen], places[found], -1)


def shuffled_runs(rows: int, num_envs: int) -> Tensor:
    """Every row once, in short runs of one environment's consecutive steps."""
    runs = torch.arange(rows).view(-1, num_envs).T.flatten().split(RUN_LENGTH)
    return torch.cat([runs[index] for index in torch.randperm(len(runs)).tolist()])
