"""Coming to a cell for the first time in an episode, and coming back to one."""

import numpy as np
import torch
from torch import Tensor

from icm.curiosity.episodic.gates import FirstVisit
from icm.curiosity.inputs import Inputs
from icm.curiosity.transitions import Transitions
from icm.exploration.cells import Cells
from icm.rollout.rollout import Rollout
from icm.rollout.storage import Observations


class CellVisits:
    """The episodic part of the bonus: 1 where the next cell is new in its episode, and otherwise 0."""

    model = None

    def __init__(self, cells: Cells) -> None:
        self._cells = cells

    def new_gate(self, num_envs: int) -> FirstVisit:
        return FirstVisit(num_envs)

    def describe(self, transitions: Transitions, inputs: Inputs) -> list[np.ndarray]:
        return [self._cells.keys(_rows(self._cells, side)) for side in (transitions.obs, transitions.next_obs)]


def wasted_steps(rollout: Rollout, cells: Cells) -> Tensor:
    """[time, env, 1]: 1 for a step from which its episode later came back, unpaid, to where it had been.

    A sampling policy escapes such circles by chance, and hardly pays for them. A deterministic one never leaves.
    """
    rows, shape = _rows(cells, rollout.obs), rollout.is_first.shape
    states, keys = cells.states(rows).reshape(shape), cells.keys(rows).reshape(shape)
    leaves = cells.keys(_rows(cells, rollout.next_obs)).reshape(shape) != keys
    fresh = ((rollout.fields.masks[1:] == 0) | (rollout.fields.extrinsic.sum(-1, keepdim=True) > 0))[..., 0].numpy()
    wasted = np.zeros(shape, np.float32)
    for env in range(shape[1]):
        later: set[int] = set()
        steps = zip(*(column[::-1, env].tolist() for column in (states, keys, leaves, fresh)), strict=True)
        for step, (state, key, left, forget) in enumerate(steps, 1):
            if forget:
                later.clear()
            if state in later or (left and key in later):
                wasted[-step, env] = 1
            later.update((state, key))
    return torch.from_numpy(wasted)[..., None]


def _rows(cells: Cells, obs: Observations) -> np.ndarray:
    return cells.rows({name: part.numpy() for name, part in obs.items()})
