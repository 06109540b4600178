"""An episode as something to repeat, and as it went."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icm.envs.spaces.observations import Packed


class Route(NamedTuple):
    """The seed also decides the entry of `env.starts`, so a route keeps that too."""

    seed: int
    actions: np.ndarray  # [steps, action size]


class Trace(NamedTuple):
    """The first steps of an episode, or all of them. `obs` and `allowed` have one row more than there are steps."""

    seed: int
    actions: np.ndarray
    obs: Packed
    allowed: np.ndarray | None  # None without masks
    rewards: np.ndarray
    replayed: int  # how many of the steps followed a route, rather than the policy
    ended: bool
    terminated: bool
    success: bool | None  # None until it has ended, or where the task defines none

    def route(self, steps: int | None = None) -> Route:
        return Route(self.seed, self.actions[:steps])


def stacked_masks(masks: Sequence[np.ndarray | None], num_choices: int) -> np.ndarray | None:
    """A trace's `allowed`. A step that had no mask allowed everything."""
    if all(mask is None for mask in masks):
        return None
    return np.array([np.ones(num_choices, bool) if mask is None else mask for mask in masks])
