"""The seam for updaters, and the choice of an actor and an updater. Each is compiled wherever it can be."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, cast

from torch import Tensor

from icm.compiled import LARGEST_MEMORY, why_no_actor, why_no_kernels, why_no_updater
from icm.config.settings import PPOSettings
from icm.errors import InputError
from icm.nets.adam import FlatAdam
from icm.nets.policy import Policy
from icm.ppo.extra_loss import ExtraLoss
from icm.ppo.guidance import GuidanceLoss
from icm.ppo.learning_rate import LearningRateSchedule
from icm.ppo.torch_actor import TorchActor
from icm.ppo.torch_updater import TorchUpdater
from icm.rollout.collector import Actor
from icm.rollout.storage import RolloutStorage


class Updater(Protocol):
    settings: PPOSettings

    def update(self, advantages: Tensor, schedule: LearningRateSchedule) -> dict[str, float]:
        """Run all epochs. Returns the mean of each of `PPO_FIGURES`, and any more figures, by tag."""


class Engine(NamedTuple):
    actor: Actor
    updater: Updater
    why_torch: str | None  # None if the update is compiled

    @property
    def name(self) -> str:
        return "torch" if self.why_torch else "compiled"


def why_torch(policy: Policy, settings: PPOSettings, extra_losses: Sequence[ExtraLoss], engine: str) -> str | None:
    if engine == "torch":
        return "engine=torch is set"
    are_known = [type(extra) for extra in extra_losses] in ([], [GuidanceLoss])
    reason = why_no_updater(policy, settings) or (None if are_known else "the loss has an extra term")
    if reason and engine == "compiled":
        raise InputError(f"engine=compiled cannot run this, because {reason}. Set engine=auto.")
    return reason


def choose_actor(policy: Policy, optimizer: FlatAdam, storage: RolloutStorage, may_compile: bool) -> Actor:
    if not may_compile or why_no_actor(policy):
        return TorchActor(policy, storage)
    from icm.compiled.actor import CompiledActor

    return CompiledActor(policy, optimizer, storage)


def choose_engine(
    policy: Policy,
    optimizer: FlatAdam,
    storage: RolloutStorage,
    settings: PPOSettings,
    extra_losses: Sequence[ExtraLoss],
    engine: str,
) -> Engine:
    reason = why_torch(policy, settings, extra_losses, engine)
    actor = choose_actor(policy, optimizer, storage, engine != "torch")
    updater: Updater = TorchUpdater(policy, optimizer, storage, settings, extra_losses)
    if not reason:
        from icm.compiled.updater import CompiledUpdater

        updater = CompiledUpdater(policy, optimizer, storage, settings, *cast("list[GuidanceLoss]", extra_losses))
    memory = policy.memory
    small_gru = memory and not memory.has_cell and memory.size <= LARGEST_MEMORY
    if memory and small_gru and engine != "torch" and not why_no_kernels(policy.device):
        from icm.compiled.gru import unroll_gru

        memory.run_sequences = unroll_gru
    return Engine(actor, updater, reason)
