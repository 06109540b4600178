"""The seam for engines, and the choice between them."""

import logging
from collections.abc import Callable
from typing import Protocol

from torch import Tensor

from icm.compiled import why_no_kernels
from icm.config import Settings
from icm.errors import InputError
from icm.nets.adam import FlatAdam
from icm.nets.policy import Policy
from icm.ppo.learning_rate import Pace
from icm.ppo.torch_updater import TorchEngine, wanted_losses
from icm.rollout.storage import RolloutStorage

LARGEST_COMPILED_GRU = 128  # the kernel goes row by row, so a wide layer is left to torch, which batches sequences

log = logging.getLogger(__name__)


class Engine(Protocol):
    name: str

    def actor(self, noise: Tensor) -> Callable[[int], None]:
        """For one rollout: a function that reads slot t of the storage, and writes step t's action."""

    def finish_acting(self) -> None:
        """Write whatever is cheaper to work out for the whole rollout at once."""

    def acted_values(self) -> Tensor | None:
        """The value of each row of the rollout, if acting has left them cheap to work out."""

    def update(self, advantages: Tensor, pace: Pace) -> dict[str, float]:
        """Run all epochs. Returns the mean of each of `losses.FIGURES`, and any more figures, by tag."""


def why_not_compiled(policy: Policy, settings: Settings) -> str | None:
    """The compiled engine runs dense networks on the CPU, and is meant to do no more than that."""
    if policy.memory:
        return "the policy has a memory"
    if settings.policy.encoder:
        return "the policy has a custom encoder"
    if policy.spaces.observations.images:
        return "the observation holds an image"
    if policy.estimator:
        return "the policy has a state estimator"
    if not (policy.actor_view.is_whole and policy.critic_view.is_whole):
        return "the actor or the critic reads only part of the observation"
    if policy.distribution.is_beta and policy.spaces.actions.num_continuous:
        return "the distribution is a Beta"
    if wanted_losses(settings):
        return "the loss has an extra term"
    if settings.ppo.kl_target is not None:
        return "the KL is measured at every minibatch"
    return why_no_kernels(policy.device)


def build_engine(policy: Policy, optimizer: FlatAdam, storage: RolloutStorage, settings: Settings) -> Engine:
    if settings.engine != "torch":
        reason = why_not_compiled(policy, settings)
        if reason is None:
            from icm.compiled.policy import CompiledEngine

            return CompiledEngine(policy, optimizer, storage, settings.ppo)
        if settings.engine == "compiled":
            raise InputError(f"engine=compiled cannot run this, because {reason}. Set engine=auto.")
        log.warning("Using the torch engine, because %s.", reason)
        _quicken_gru(policy)
    return TorchEngine(policy, optimizer, storage, settings)


def _quicken_gru(policy: Policy) -> None:
    memory = policy.memory
    if memory and not memory.has_cell and memory.size <= LARGEST_COMPILED_GRU and not why_no_kernels(policy.device):
        from icm.compiled.gru import unroll_gru

        memory.run_sequences = unroll_gru
