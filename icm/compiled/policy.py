"""Hands the kernels NumPy views of the policy's weights and of the storage, which they change in place."""

import math
from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from icm.compiled.acting import act
from icm.compiled.binding import buffers_of, inputs_of, tower_of, workspace_for
from icm.compiled.jit import announcing_compilation, bind
from icm.compiled.losses import Coefficients, Rows
from icm.compiled.update import Network, run_epoch
from icm.config.settings import PPOSettings
from icm.nets.adam import FlatAdam
from icm.nets.policy import Policy
from icm.ppo.learning_rate import Pace
from icm.ppo.losses import FIGURES
from icm.rollout.storage import RolloutStorage


class CompiledEngine:
    name = "compiled"

    def __init__(self, policy: Policy, optimizer: FlatAdam, storage: RolloutStorage, settings: PPOSettings) -> None:
        self.policy, self.optimizer, self.storage, self.settings = policy, optimizer, storage, settings
        layout = policy.spaces.observations
        actor, critic, ones = tower_of(policy.actor), tower_of(policy.critic), len(layout.code_counts)
        edges = np.cumsum([0, *policy.spaces.actions.choices])
        self._network = Network(buffers_of(optimizer, [policy.actor, policy.critic]), actor, critic, edges)
        self._workspace = workspace_for([actor, critic], storage.batch_size, ones)
        self._acting_space = workspace_for([actor], storage.num_envs, ones)
        self._first_positions = np.cumsum(layout.code_counts) - layout.code_counts
        self._compile()

    def actor(self, noise: Tensor) -> Callable[[int], None]:
        act_on_step = partial(self._act, *self._acting_arguments(noise))
        if "codes" not in self.storage.fields.obs:
            return act_on_step
        codes, hot = self.storage.fields.obs["codes"].numpy(), self._acting_space.hot
        first_positions = self._first_positions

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
        space = self._acting_space
        return (
            *(network.buffers.weights, network.actor, network.edges, statistics.numpy(), space.activations),
            *(space.hot, vector.numpy(), fields.allowed.numpy(), noise.numpy()),
            *(fields.action.numpy(), fields.action_log_probs.numpy()),
        )

    def _rows(self, advantages: Tensor) -> Rows:
        batch = self.storage.batch(advantages)
        features, _ = self.policy.features(batch.obs, batch.memory)
        fields = (batch.allowed, batch.action, batch.old_log_prob, batch.value_pred, batch.returns, batch.advantage)
        inputs = inputs_of(features, self.policy.spaces.observations.code_counts)
        return Rows(inputs, *(field.contiguous().numpy() for field in fields))

    def _coefficients(self, rate: float) -> Coefficients:
        settings = self.settings
        value_clip, max_norm = settings.value_clip or math.inf, settings.max_grad_norm or math.inf
        return Coefficients(rate, settings.clip, value_clip, settings.value_coef, settings.entropy_coef, max_norm)
