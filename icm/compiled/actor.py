"""The compiled actor. Its kernels read and write the storage in place."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor

from icm.compiled.acting import act, look, remember, select
from icm.compiled.binding import workspace_for
from icm.compiled.dense import Workspace
from icm.compiled.jit import announcing_compilation, bind
from icm.compiled.policy import betas_of, grid_of, network_of, recurrence_of
from icm.envs.spaces.observations import Packed
from icm.nets.adam import FlatAdam
from icm.nets.continuous import beta_quantiles
from icm.nets.distributions import draw_noise, noise_rows
from icm.nets.loops import break_loops, history_size
from icm.nets.policy import Policy
from icm.rollout.course import Decide
from icm.rollout.holding import holding
from icm.rollout.storage import RolloutStorage

Stage = Callable[[int], None]  # one part of acting, at a step


class _Slots(NamedTuple):
    """Over [time, env]."""

    vector: Array
    codes: Array
    allowed: Array
    memory: Array
    action: Array
    log_prob: Array


class CompiledActor:
    def __init__(self, policy: Policy, optimizer: FlatAdam, storage: RolloutStorage) -> None:
        self.policy, self.storage, self._network = policy, storage, network_of(policy, optimizer)
        code_counts = policy.encoder.code_counts
        self._space = workspace_for([self._network.actor], storage.num_envs, len(code_counts))
        self._lone_space = workspace_for([self._network.actor], 1, len(code_counts))
        self._first_positions = np.cumsum(code_counts) - code_counts
        self._grid_for = cache(partial(grid_of, policy))
        self._entries: dict[object, Callable[..., None]] = {}
        with announcing_compilation():
            self.begin(np.random.default_rng(0))

    def begin(self, rng: np.random.Generator) -> Stage:
        fields = self.storage.fields
        noise = draw_noise(self.policy.spaces.actions, fields.action.shape[:2], rng).numpy()
        nothing = torch.zeros(*fields.masks.shape[:2], 0)
        vector, codes = (fields.obs.get(name, nothing).numpy() for name in ("vector", "codes"))
        rest = (field.numpy() for field in (fields.allowed, fields.memory, fields.action, fields.action_log_probs))
        return self._acting(_Slots(vector, codes, *rest), self._space, noise)

    @torch.no_grad()
    def finish(self) -> None:
        """The kernel stores the log probability of what it samples. That is no Beta, and may not have been taken."""
        policy, fields, steps = self.policy, self.storage.fields, self.storage.num_steps
        if not (betas_of(policy) or policy.action_repeat > 1 or fields.distribution.shape[2]):
            return
        batch = self.storage.batch(torch.zeros(steps, self.storage.num_envs))
        outputs = policy.actor(*policy.features(batch.obs, batch.memory)[0])
        batch.old_log_prob[:] = policy.distribution.log_prob_and_entropy(outputs, batch.allowed, batch.action)[0]
        if fields.distribution.shape[2]:
            fields.distribution[:] = policy.distribution.record(outputs).view_as(fields.distribution)

    def values(self) -> None:
        """Acting leaves the critic out."""

    def episode(self, rng: np.random.Generator | None = None, breaks_loops: bool = False) -> Decide:
        slots, layout = self._lone_slots(), self.policy.spaces.actions
        noise = np.zeros((1, 1, layout.size), np.float32)
        act_on_step = self._acting(slots, self._lone_space, None if rng is None else noise, breaks_loops)
        draws = rng and noise_rows(layout, 1, self.policy.noise_correlation, rng)

        def decide(obs: Packed, allowed: np.ndarray | None) -> np.ndarray:
            slots.vector[:], slots.allowed[:] = obs.get("vector", 0), True if allowed is None else allowed
            if "codes" in obs:
                slots.codes[:] = obs["codes"]
            if draws:
                noise[:] = next(draws)
            act_on_step(0)
            slots.memory[0] = slots.memory[1]
            return slots.action[0, 0].copy()

        return holding(decide, self.policy)

    def _lone_slots(self) -> _Slots:
        """For one step of one environment."""
        observations, actions = self.policy.spaces.observations, self.policy.spaces.actions
        sizes = (observations.vector_size, self.policy.state_size, actions.size, 1)
        vector, memory, action, log_prob = (np.zeros((2, 1, size), np.float32) for size in sizes)
        shape, dtype = observations.parts.get("codes", ((0,), np.uint8))
        allowed = np.ones((1, 1, actions.num_choices), bool)
        return _Slots(vector, np.zeros((1, 1, *shape), dtype), allowed, memory, action, log_prob)

    def _acting(self, slots: _Slots, space: Workspace, noise: Array | None, breaks_loops: bool = False) -> Stage:
        """Without `noise`, it takes the likeliest action."""
        policy, network, codes = self.policy, self._network, slots.codes
        statistics, weights, vector = policy.normalizer.table(), network.buffers.weights, slots.vector
        stages: list[Stage] = []
        if codes.size:
            stages.append(
                self._bound(select, codes, np.asarray(policy.encoder.other_codes), self._first_positions, space.hot)
            )
        if (grid := self._grid_for(len(space.hot))) or policy.memory:
            vector = np.zeros((*vector.shape[:2], network.actor[0, 2]), np.float32)
            if grid:
                envs = np.arange(len(space.hot))
                stages.append(self._bound(look, grid, weights, statistics, slots.vector, codes, envs, vector))
            else:
                memory = recurrence_of(policy, len(space.hot))
                memory = memory._replace(space=memory.space._replace(hot=space.hot))
                stages.append(self._bound(remember, memory, weights, statistics, slots.vector, slots.memory, vector))
            statistics = np.repeat(np.array([[0], [1], [np.inf], [-1]], np.float32), vector.shape[2], axis=1)
        sampled = len(network.edges) - 1 + network.gaussians
        drawn = np.zeros_like(slots.action) if noise is None else noise
        inputs = statistics, space.activations, space.hot, vector, slots.allowed, drawn
        results = slots.action, slots.log_prob
        stages.append(self._bound(act, weights, network.actor, network.edges, *inputs, *results, network.gaussians))
        outputs = space.activations[len(network.actor), : len(space.hot) * network.actor[-1, 3]]
        outputs = outputs.reshape(len(space.hot), -1)
        if noise is None and (breaks_loops or policy.breaks_loops):
            history = torch.zeros(1, history_size(policy.distribution.coder))
            stages.append(partial(self._break_loops, slots, torch.from_numpy(outputs), history))
        elif noise is None and len(network.edges) > 1:
            stages.append(partial(_take_likeliest, np.split(outputs[0], network.edges[1:])[:-1], slots.action))
        if betas_of(policy):
            normal = None if noise is None else noise[..., sampled:]
            stages.append(partial(_draw_betas, outputs[:, network.edges[-1] :], normal, slots.action[..., sampled:]))
        if policy.memory and policy.memory.action_size:
            stages.append(partial(self._note_action, slots.action, slots.memory[..., policy.memory.recurrent_size :]))
        return stages[0] if len(stages) == 1 else partial(_in_turn, stages)

    def _bound(self, entry: object, *arguments: object) -> Stage:
        if entry not in self._entries:
            self._entries[entry] = bind(entry, *arguments, 0)
        return partial(self._entries[entry], *arguments)

    @torch.no_grad()
    def _break_loops(self, slots: _Slots, outputs: Tensor, history: Tensor, step: int) -> None:
        policy = self.policy
        obs = {name: torch.from_numpy(getattr(slots, name)[step]) for name in policy.spaces.observations.parts}
        log_probs = policy.distribution.coder.log_probabilities(outputs)
        choices, history[:] = break_loops(policy.marks(obs, policy.present(obs)), log_probs, history)
        slots.action[step, :, : choices.shape[1]] = choices.numpy()

    def _note_action(self, actions: Array, previous: Array, step: int) -> None:
        layout, edges, encoded = self.policy.spaces.actions, self._network.edges, previous[step + 1]
        encoded[:] = 0
        np.put_along_axis(encoded, actions[step, :, : len(edges) - 1].astype(np.int64) + edges[:-1], 1, axis=1)
        if layout.num_continuous:
            encoded[:, edges[-1] :] = actions[step, :, len(edges) - 1 :].clip(
                *self.policy.distribution.coder.limits.numpy()
            )


def _in_turn(stages: list[Stage], step: int) -> None:
    for stage in stages:
        stage(step)


def _take_likeliest(log_probabilities: list[Array], actions: Array, step: int) -> None:
    for place, segment in enumerate(log_probabilities):
        actions[step, 0, place] = segment.argmax()


def _draw_betas(outputs: Array, normal_noise: Array | None, values: Array, step: int) -> None:
    parameters, count = 1 + np.logaddexp(0, outputs), values.shape[2]
    alpha, beta = parameters[:, :count], parameters[:, count:]
    if normal_noise is None:
        values[step] = (alpha - beta) / (alpha + beta)
    else:
        values[step] = beta_quantiles(alpha, beta, normal_noise[step])
