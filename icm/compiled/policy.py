"""The compiled actor and updater. They hand the kernels views of the weights and the storage, to change in place."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from icm.compiled.acting import act
from icm.compiled.binding import buffers_of, inputs_of, tower_of, workspace_for
from icm.compiled.jit import announcing_compilation, bind
from icm.compiled.losses import Coefficients, Rows
from icm.compiled.update import Network, run_epoch
from icm.config.settings import PPOSettings
from icm.envs.spaces.observations import Packed
from icm.nets.adam import FlatAdam
from icm.nets.distributions import draw_noise
from icm.nets.policy import Policy
from icm.rollout.course import Decide
from icm.rollout.storage import RolloutStorage
from icm.rollout.updates import PPO_FIGURES

if TYPE_CHECKING:
    from icm.ppo.learning_rate import LearningRateSchedule


def network_of(policy: Policy, optimizer: FlatAdam) -> Network:
    buffers, edges = (
        buffers_of(optimizer, [policy.actor, policy.critic]),
        np.cumsum([0, *policy.spaces.actions.choices]),
    )
    return Network(buffers, tower_of(policy.actor), tower_of(policy.critic), edges)


class CompiledActor:
    def __init__(self, policy: Policy, optimizer: FlatAdam, storage: RolloutStorage) -> None:
        self.policy, self.storage, self._network = policy, storage, network_of(policy, optimizer)
        code_counts = policy.spaces.observations.code_counts
        self._space = workspace_for([self._network.actor], storage.num_envs, len(code_counts))
        self._lone_space = workspace_for([self._network.actor], 1, len(code_counts))
        self._first_positions = np.cumsum(code_counts) - code_counts
        with announcing_compilation():
            self._act = bind(act, *self._arguments(storage.fields.action), 0)

    def begin(self, rng: np.random.Generator) -> Callable[[int], None]:
        fields = self.storage.fields
        noise = draw_noise(self.policy.spaces.actions, fields.action.shape[:2], rng)
        act_on_step = partial(self._act, *self._arguments(noise))
        if "codes" not in fields.obs:
            return act_on_step
        codes, hot, first_positions = fields.obs["codes"].numpy(), self._space.hot, self._first_positions

        def act_on_codes(step: int) -> None:
            np.add(codes[step], first_positions, out=hot)
            act_on_step(step)

        return act_on_codes

    def finish(self) -> None:
        """Nothing is left: the kernel stores each log probability as it samples."""

    def values(self) -> None:
        """Acting leaves the critic out."""

    def deterministic(self) -> Decide:
        """The kernel with no noise, which also leaves the choices' log probabilities behind."""
        layout, space, tower = self.policy.spaces.actions, self._lone_space, self._network.actor
        shared = self._arguments(torch.zeros(0))[:4]
        vector = np.zeros((1, 1, self.policy.spaces.observations.vector_size), np.float32)
        flags = np.ones((1, 1, layout.num_choices), bool)
        noise, action, log_prob = (np.zeros((1, 1, size), np.float32) for size in (layout.size, layout.size, 1))
        segments = np.split(space.activations[len(tower), : layout.num_choices], self._network.edges[1:-1])

        def decide(obs: Packed, allowed: np.ndarray | None) -> np.ndarray:
            vector[:], flags[:] = obs.get("vector", 0), True if allowed is None else allowed
            if "codes" in obs:
                np.add(obs["codes"], self._first_positions, out=space.hot[0])
            self._act(*shared, space.activations, space.hot, vector, flags, noise, action, log_prob, 0)
            for place in range(len(layout.choices)):
                action[0, 0, place] = segments[place].argmax()
            return action[0, 0]

        return decide

    def memory_after(self, trace: object) -> None:
        """It runs no policy with a memory."""

    def _arguments(self, noise: Tensor) -> tuple[np.ndarray, ...]:
        network, fields, normalizer = self._network, self.storage.fields, self.policy.normalizer
        statistics = torch.stack([normalizer.shift, normalizer.scale, normalizer.limit])
        vector = fields.obs.get("vector", torch.zeros(*fields.masks.shape[:2], 0))
        return (
            *(network.buffers.weights, network.actor, network.edges, statistics.numpy(), self._space.activations),
            *(self._space.hot, vector.numpy(), fields.allowed.numpy(), noise.numpy()),
            *(fields.action.numpy(), fields.action_log_probs.numpy()),
        )


class CompiledUpdater:
    def __init__(self, policy: Policy, optimizer: FlatAdam, storage: RolloutStorage, settings: PPOSettings) -> None:
        self.policy, self.optimizer, self.storage, self.settings = policy, optimizer, storage, settings
        self._network = network = network_of(policy, optimizer)
        ones = len(policy.spaces.observations.code_counts)
        self._space_for = lru_cache(maxsize=1)(partial(workspace_for, [network.actor, network.critic], ones=ones))
        rows, order = self._rows(storage.fields.action_log_probs), np.zeros(1, np.int64)
        with announcing_compilation():
            space = self._space_for(storage.batch_size)
            self._run_epoch = bind(run_epoch, network, space, rows, order, 0, self._coefficients(0.0), np.zeros(1))

    def update(self, advantages: Tensor, schedule: "LearningRateSchedule") -> dict[str, float]:
        rows, coefficients = self._rows(advantages), self._coefficients(schedule.rate)
        optimizer, steps_before, totals = self.optimizer, self.optimizer.steps, np.zeros(len(PPO_FIGURES))
        space = self._space_for(self.storage.batch_size)
        for _ in range(self.settings.epochs):  # a call for each, so that Ctrl-C need not wait for them all
            order = np.fromiter(chain.from_iterable(self.storage.minibatch_rows()), np.int64)
            optimizer.steps = self._run_epoch(self._network, space, rows, order, optimizer.steps, coefficients, totals)
        return dict(zip(PPO_FIGURES, (totals / (optimizer.steps - steps_before)).tolist(), strict=True))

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
