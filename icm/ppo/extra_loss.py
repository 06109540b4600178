"""The seam for extra losses: a term that is added to each minibatch's loss."""

from typing import NamedTuple, Protocol

from torch import Tensor

from icm.nets.dense import Features
from icm.rollout.rollout import Rollout
from icm.rollout.storage import Batch


class Minibatch(NamedTuple):
    rows: Tensor  # on the host
    batch: Batch  # on the policy's device
    allowed: Tensor | None  # None where the rollout has no action masks
    outputs: Tensor  # the actor's, with their gradient
    critic_features: Features


class ExtraLoss(Protocol):
    def prepare(self, rollout: Rollout) -> dict[str, float]:
        """Look at a rollout before its update. Returns figures to log, by tag."""

    def __call__(self, minibatch: Minibatch) -> tuple[Tensor, dict[str, Tensor]]:
        """The term, and figures whose means are logged."""
