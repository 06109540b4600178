"""The seam for bonuses: a torch module that scores transitions, and has a loss to learn them by."""

from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from icm.curiosity.transitions import successors_among
from icm.rollout.storage import Observations
from icm.system.nested import take_rows


class Transitions(NamedTuple):
    """Rows of (obs, next obs, action), normalised as the policy sees them unless the bonus is `exact`."""

    obs: Observations
    next_obs: Observations
    action: Tensor
    successors: np.ndarray | None = None  # if known: for each row, the row whose obs is its next obs, or -1

    def take(self, rows: slice | Tensor) -> "Transitions":
        successors = None if self.successors is None else successors_among(self.successors, rows)
        return Transitions(*take_rows((self.obs, self.next_obs, self.action), rows), successors)


class Bonus(nn.Module):
    exact = False  # it compares raw observations, and learns by `remember`

    def score(self, transitions: Transitions) -> tuple[Tensor, dict[str, Tensor]]:
        """The raw novelty of each row, [rows], and any figures to log about these rows."""
        raise NotImplementedError

    def loss(self, transitions: Transitions) -> Tensor:
        """Only called if the bonus has weights to train."""
        raise NotImplementedError

    def remember(self, transitions: Transitions) -> None:
        """Only called if the bonus is `exact`: once for each row, after it was scored."""
        raise NotImplementedError
