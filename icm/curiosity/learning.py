"""Training the curiosity models on a rollout: in kernels where they can, and otherwise in torch."""

from collections.abc import Sequence
from typing import Protocol, cast

import torch
from torch import Tensor, nn

from icm.compiled import why_no_kernels
from icm.curiosity.inputs import Blueprint, Inputs
from icm.curiosity.lifelong.bonus import Bonus
from icm.curiosity.lifelong.icm import ICM
from icm.curiosity.transitions import Transitions, shuffled_runs
from icm.nets.adam import FlatAdam
from icm.system.devices import prefetched, resident
from icm.system.graphs import Replayed


class Learn(Protocol):
    def order(self, count: int) -> Tensor:
        """Of the rows in one epoch, from torch's global generator."""

    def __call__(self, pairs: Transitions, inputs: Inputs, orders: Sequence[Tensor]) -> None: ...


class TorchLearning:
    def __init__(self, models: list[nn.Module], optimizer: FlatAdam, blueprint: Blueprint) -> None:
        self.models, self.optimizer, self.settings = nn.ModuleList(models), optimizer, blueprint.settings
        self._num_envs = blueprint.num_envs
        self._in_runs = bool(blueprint.spaces.observations.images) and any(isinstance(model, ICM) for model in models)
        device = optimizer.weights.device
        is_ours = not (blueprint.encoder.encoder or self.settings.own_class)
        fits_graph = blueprint.cuda_graphs and device.type == "cuda" and is_ours
        self._backward = Replayed(self._backward_once, device) if fits_graph else self._backward_once
        self._in_runs &= not fits_graph  # runs share their pictures, but differ in shape

    def order(self, count: int) -> Tensor:
        return shuffled_runs(count, self._num_envs) if self._in_runs else torch.randperm(count)

    def __call__(self, pairs: Transitions, inputs: Inputs, orders: Sequence[Tensor]) -> None:
        settings, device = self.settings, self.optimizer.weights.device
        pairs = resident(pairs if self._in_runs else pairs._replace(successors=None), device)
        self.models.train()
        for order in orders if self.models else ():
            for batch in map(inputs, prefetched(map(pairs.take, order.split(settings.batch_size)), device)):
                self._backward(batch)
                self.optimizer.step(settings.lr)
        self.models.eval()

    def _backward_once(self, batch: Transitions) -> None:
        first, *others = (model.loss(batch) for model in cast("list[Bonus]", self.models))
        self.optimizer.backward(sum(others, first))


def choose_learning(models: nn.ModuleList, optimizer: FlatAdam, blueprint: Blueprint) -> Learn:
    """The kernels train the usual ICM on a dense encoder, and nothing else."""
    own = blueprint.settings
    learners = [model for model in models if any(weight.requires_grad for weight in model.parameters())]
    usual = own.features == "inverse" and own.feature_size and not own.forward_trains_encoder
    dense = not (blueprint.spaces.observations.images or blueprint.encoder.encoder)
    allowed = blueprint.compiled and not why_no_kernels(optimizer.weights.device)
    if usual and dense and allowed and len(learners) == 1 and type(learners[0]) is ICM:
        from icm.compiled.icm import CompiledICM

        return CompiledICM(learners[0], optimizer, blueprint.spaces)
    return TorchLearning(learners, optimizer, blueprint)
