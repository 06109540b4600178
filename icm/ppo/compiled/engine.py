"""Hands the kernels NumPy views of the policy's weights and of the storage, which they change in place."""

import math
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import cast

import numpy as np
import torch
from torch import Tensor

from icm.config.settings import PPOSettings
from icm.nets.adam import FlatAdam
from icm.nets.dense import MLP, Dense
from icm.nets.policy import Policy
from icm.ppo.compiled.acting import act
from icm.ppo.compiled.dense import Workspace
from icm.ppo.compiled.jit import announcing_compilation, bind
from icm.ppo.compiled.losses import Coefficients, Rows
from icm.ppo.compiled.one_hot import usual_positions
from icm.ppo.compiled.update import Network, run_epoch
from icm.ppo.losses import FIGURES
from icm.ppo.pace import Pace
from icm.storage import RolloutStorage


def _tower(mlp: MLP) -> np.ndarray:
    layers = cast("list[Dense]", list(mlp))
    return np.array(
        [
            (layer.weight.storage_offset(), layer.bias.storage_offset(), layer.width.dense, len(layer.bias))
            for layer in layers
        ]
    )


def _absent_spans(policy: Policy) -> np.ndarray:
    spans = []
    for layer in cast("list[Dense]", [policy.actor[0], policy.critic[0]]):
        rows = [layer.weight[layer.width.dense + position] for position in layer.width.absent]
        spans += [(row.storage_offset(), row.storage_offset() + len(row)) for row in rows]
    return np.array(spans, np.int64).reshape(-1, 2)


def _zeros(*shape: int, dtype: torch.dtype = torch.float32) -> np.ndarray:
    return torch.zeros(shape, dtype=dtype).numpy()  # torch aligns its memory to cache lines


def _whole_cache_lines(floats: int) -> int:
    return -(-floats // 16) * 16


class CompiledEngine:
    name = "compiled"

    def __init__(self, policy: Policy, optimizer: FlatAdam, storage: RolloutStorage, settings: PPOSettings) -> None:
        self.policy, self.optimizer, self.storage, self.settings = policy, optimizer, storage, settings
        layout = policy.spaces.observations
        actor, critic = _tower(policy.actor), _tower(policy.critic)
        buffers = (optimizer.weights, optimizer.gradient, optimizer.mean, optimizer.square)
        weights, gradient, mean, square = (buffer.numpy() for buffer in buffers)
        edges = np.cumsum([0, *policy.spaces.actions.choices])
        self._network = Network(weights, gradient, mean, square, actor, critic, edges, _absent_spans(policy))
        rows, widest = storage.batch_size, int(max(actor[:, 2:].max(), critic[:, 2:].max()))
        self._workspace = Workspace(
            hot=_zeros(rows, len(layout.code_counts), dtype=torch.int64),
            activations=_zeros(len(actor) + 1, max(rows, storage.num_envs) * _whole_cache_lines(widest)),
            slopes=_zeros(len(actor), rows * _whole_cache_lines(widest)),
            spare=_zeros(max(widest, *(width * size for _, _, width, size in [*actor[1:], *critic[1:]]), 0)),
            zeros=_zeros(widest),
            one=np.ones(1, np.float32),
        )
        self._hot = _zeros(storage.num_envs, len(layout.code_counts), dtype=torch.int64)
        self._first_positions = np.cumsum(layout.code_counts) - layout.code_counts
        self._compile()

    def actor(self, noise: Tensor) -> Callable[[int], None]:
        act_on_step = partial(self._act, *self._acting_arguments(noise))
        if "codes" not in self.storage.fields.obs:
            return act_on_step
        codes, first_positions, hot = (self.storage.fields.obs["codes"].numpy(), self._first_positions, self._hot)

        def act_on_codes(step: int) -> None:
            np.add(codes[step], first_positions, out=hot)
            act_on_step(step)

        return act_on_codes

    def finish_acting(self) -> None:
        """Nothing is left: the kernel stores each log probability as it samples."""

    def acted_values(self) -> None:
        """Acting leaves the critic out."""

    def update(self, advantages: Tensor, pace: Pace) -> dict[str, float]:
        data, coefficients, totals = self._rows(advantages), self._coefficients(pace.rate), np.zeros(len(FIGURES))
        optimizer, steps_before = self.optimizer, self.optimizer.steps
        for _ in range(self.settings.epochs):  # a call for each, so that Ctrl-C need not wait for them all
            order = np.fromiter(chain.from_iterable(self.storage.minibatch_rows()), np.int64)
            optimizer.steps = self._run_epoch(
                self._network, self._workspace, data, order, optimizer.steps, coefficients, totals
            )
        return dict(zip(FIGURES, (totals / (optimizer.steps - steps_before)).tolist(), strict=True))

    def _compile(self) -> None:
        fields = self.storage.fields
        data, order, totals = self._rows(fields.action_log_probs), np.zeros(1, np.int64), np.zeros(1)
        with announcing_compilation():
            self._act = bind(act, *self._acting_arguments(fields.action), 0)
            self._run_epoch = bind(
                run_epoch, self._network, self._workspace, data, order, 0, self._coefficients(0.0), totals
            )

    def _acting_arguments(self, noise: Tensor) -> tuple[np.ndarray, ...]:
        network, fields, normalizer = self._network, self.storage.fields, self.policy.normalizer
        statistics = torch.stack([normalizer.shift, normalizer.scale, normalizer.limit])
        vector = fields.obs.get("vector", torch.zeros(*fields.masks.shape[:2], 0))
        return (
            *(network.weights, network.actor, network.edges, statistics.numpy(), self._workspace.activations),
            *(self._hot, vector.numpy(), fields.allowed.numpy(), noise.numpy()),
            *(fields.action.numpy(), fields.action_log_probs.numpy()),
        )

    def _rows(self, advantages: Tensor) -> Rows:
        batch = self.storage.batch(advantages)
        (dense, hot), _ = self.policy.features(batch.obs, batch.memory)
        hot = torch.zeros(len(dense), 0, dtype=torch.int64) if hot is None else hot
        fields = (batch.allowed, batch.action, batch.old_log_prob, batch.value_pred, batch.returns, batch.advantage)
        usual = usual_positions(hot.numpy(), self.policy.spaces.observations.code_counts)
        return Rows(dense.contiguous().numpy(), hot.numpy(), usual, *(field.contiguous().numpy() for field in fields))

    def _coefficients(self, rate: float) -> Coefficients:
        settings = self.settings
        value_clip, max_norm = settings.value_clip or math.inf, settings.max_grad_norm or math.inf
        return Coefficients(rate, settings.clip, value_clip, settings.value_coef, settings.entropy_coef, max_norm)
