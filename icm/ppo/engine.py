"""The seam for engines, and the choice between them."""

import importlib.util
import logging
from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from icm.config import Settings
from icm.errors import InputError
from icm.nets.adam import FlatAdam
from icm.nets.policy import Policy
from icm.ppo.torch_engine import TorchEngine
from icm.storage import RolloutStorage

log = logging.getLogger(__name__)


class Engine(Protocol):
    name: str

    def actor(self, noise: Tensor) -> Callable[[int], None]:
        """For one rollout: a function that reads slot t of the storage, and writes step t's action."""

    def finish_acting(self) -> None:
        """Write whatever is cheaper to work out for the whole rollout at once."""

    def update(self, advantages: Tensor, rate: float) -> Tensor:
        """Run all epochs. Returns the mean of each of `losses.FIGURES`."""


def why_not_compiled(policy: Policy, settings: Settings) -> str | None:
    """The compiled engine runs dense networks on the CPU, and is meant to do no more than that."""
    if policy.memory:
        return "the policy has a memory"
    if settings.policy.encoder:
        return "the policy has a custom encoder"
    if policy.spaces.observations.images:
        return "the observation holds an image"
    if policy.device != torch.device("cpu"):
        return f"the device is {policy.device}"
    if importlib.util.find_spec("numba") is None:
        return "Numba is not installed"
    return None


def build_engine(policy: Policy, optimizer: FlatAdam, storage: RolloutStorage, settings: Settings) -> Engine:
    if settings.engine != "torch":
        reason = why_not_compiled(policy, settings)
        if reason is None:
            from icm.ppo.compiled.engine import CompiledEngine

            return CompiledEngine(policy, optimizer, storage, settings.ppo)
        if settings.engine == "compiled":
            raise InputError(f"engine=compiled cannot run this, because {reason}. Set engine=auto.")
        log.warning("Using the torch engine, because %s.", reason)
    return TorchEngine(policy, optimizer, storage, settings)
