"""An actor that tires of what it has already tried from this very observation, so that it cannot circle for long."""

from collections.abc import Sequence

import torch
from torch import Tensor

from icm.envs.footprints import FOOTPRINTS
from icm.envs.spaces.observations import ObservationLayout
from icm.envs.spaces.tries import TRIES
from icm.nets.dense import MLP, Width

RELUCTANCE = 1.5  # off an action's logit, each time that its tries double


def tried_columns(layout: ObservationLayout, num_actions: int) -> slice | None:
    """Where the newest frame of `vector` has the footprints' flags of what was tried, if it has them."""
    for leaf in layout.leaves:
        if leaf.name == FOOTPRINTS and leaf.kind == "flags":
            first = layout.newest_vector_start + leaf.columns.start
            return slice(first, first + len(TRIES) * num_actions)
    return None


class ReluctantActor(MLP):
    """The layers read the same flags, so where an action must be repeated they can learn to make up for it."""

    def __init__(self, width: Width, hidden: Sequence[int], num_actions: int, gain: float, tried: slice) -> None:
        super().__init__(width, hidden, num_actions, torch.tanh, gain)
        self._tried = tried

    def forward(self, dense: Tensor, hot: Tensor | None = None) -> Tensor:
        return super().forward(dense, hot) - self.reluctance(dense)

    def reluctance(self, dense: Tensor) -> Tensor:
        return RELUCTANCE * dense[:, self._tried].unflatten(1, (len(TRIES), -1)).sum(1)
