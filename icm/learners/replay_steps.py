"""The replay learner's gradient steps in torch, which is the reference, and the same on the compiled engine.

The critic:  y = R + discount * clip(the target network's Q at the later observation, averaged over the policy)
             loss = (Q(s, a) - y)^2 / 2, times 1 + caution if Q is too high, and 1 - caution if it is too low

The policy takes a step for every two of the critic's, towards what the critic prefers:

choices:     softmax(Q / (temperature * the mean of max Q - Q))
values:      its own * (1 - action_decay) + action_step * dQ/du / RMS(dQ/du), within the bounds
"""

import copy
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from icm.config.constants import CONSTANTS
from icm.nets.adam import FlatAdam
from icm.nets.dense import RMS_FLOOR, Features
from icm.nets.policy import Policy
from icm.nets.q_network import QNetwork
from icm.system.graphs import Replayed
from icm.system.nested import sent, take_rows

if TYPE_CHECKING:
    from icm.compiled.replay import Seen

MAX_GRAD_NORM = 10.0
FURTHEST_ACTION = 10.0  # where the environment sets no bound
POLL_SECONDS = 1e-4  # a call takes a hundred times as long


class Batches(NamedTuple):
    """The target of the observation at `places` is returns + discounts * V(that at `later_places`)."""

    seen: dict[str, Any]  # observations and their masks, by place. Each of the rest is [minibatches, rows, ...]
    places: np.ndarray
    later_places: np.ndarray
    actions: np.ndarray
    returns: np.ndarray
    discounts: np.ndarray

    def with_own_rows(self) -> "Batches":
        """`seen` is then a copy: a row for each of `places`, and after those one for each of `later_places`."""
        places = np.stack([self.places, self.later_places])
        copies = {name: part[places.ravel()] for name, part in self.seen.items()}
        now, later = np.arange(places.size).reshape(places.shape)
        return self._replace(seen=copies, places=now, later_places=later)


class Pace(NamedTuple):
    learning_rate: float
    target_rate: float
    caution: float


class Squares(NamedTuple):
    """Means over the rows that were learned from."""

    error: float
    target: float


class TorchSteps:
    def __init__(self, policy: Policy, critic: QNetwork) -> None:
        self.policy, self.optimizer = policy, FlatAdam(policy)
        self.critic, self.target = critic, copy.deepcopy(critic)
        self.critic_optimizer = FlatAdam(self.critic)
        self.target_weights = FlatAdam(self.target).weights
        self._limits = policy.distribution.coder.limits.clamp(-FURTHEST_ACTION, FURTHEST_ACTION)
        self._backward = Replayed(self._gradients, policy.device) if policy.fits_cuda_graph else self._gradients

    def __call__(self, batches: Batches, value_range: tuple[float, float], pace: Pace) -> Squares:
        device, squares = self.policy.device, []
        seen = {name: torch.as_tensor(part) for name, part in batches.seen.items()}
        places = [torch.from_numpy(part).to(seen["allowed"].device) for part in batches[1:3]]
        rest = [torch.from_numpy(part).to(device, torch.float32) for part in batches[3:]]
        bounds = torch.tensor(value_range, device=device)
        for now, later, actions, returns, discounts in zip(*places, *rest, strict=True):
            trains_actor = bool(self.critic_optimizer.steps % 2)
            obs, later_obs = (sent(take_rows(seen, rows), device) for rows in (now, later))
            batch = obs, later_obs, actions, returns, discounts
            squares.append(self._backward(*batch, bounds, pace.caution, trains_actor))
            if trains_actor:
                self.optimizer.step(pace.learning_rate)
            self.critic_optimizer.step(pace.learning_rate)
            self.target_weights.lerp_(self.critic_optimizer.weights, pace.target_rate)
        return Squares(*torch.stack(squares).mean(0).tolist())

    def assist(self, job: Future[Any]) -> None:
        """For a thread that would only wait for `job`: take a share of the call in it, if that can be shared."""

    def _gradients(
        self,
        obs: dict[str, Tensor],
        later_obs: dict[str, Tensor],
        actions: Tensor,
        returns: Tensor,
        discounts: Tensor,
        bounds: Tensor,
        caution: float,
        trains_actor: bool,
    ) -> Tensor:
        """Leaves them with the optimizers, and returns the `Squares`."""
        coder, allowed, later_allowed = self.policy.distribution.coder, obs.pop("allowed"), later_obs.pop("allowed")
        with torch.no_grad():
            outputs = self._run_actor(later_obs)
            later = self.target(self._encoded(self.target, later_obs), self._bounded(coder.means(outputs)))
            value = later[:, 0] + (self._probabilities(outputs, later_allowed) * later[:, 1:]).sum(1)
            targets = returns + discounts * value.clamp(bounds[0], bounds[1])

        features = self._encoded(self.critic, obs)
        values = self.critic(features, self._bounded(actions[:, coder.num_segments :]))
        taken = coder.encode(actions)[:, : coder.num_choices]
        errors = values[:, 0] + (taken * values[:, 1:]).sum(1) - targets
        self.critic_optimizer.backward(0.5 * (errors * (errors + caution * errors.abs())).mean(), MAX_GRAD_NORM)
        if trains_actor:
            features = features._replace(dense=features.dense.detach())
            self.optimizer.backward(self._actor_loss(obs, features, allowed), MAX_GRAD_NORM)
        return torch.stack([errors.detach().square().mean(), targets.square().mean()])

    def _actor_loss(self, obs: dict[str, Tensor], features: Features, allowed: Tensor) -> Tensor:
        coder, outputs = self.policy.distribution.coder, self._run_actor(obs)
        means = coder.means(outputs)
        proposed = self._bounded(means.detach()).requires_grad_()
        values = self.critic(features, proposed)
        loss = outputs.new_zeros(())
        if coder.num_continuous:
            expected = values[:, 0] + (self._probabilities(outputs.detach(), allowed) * values[:, 1:]).sum(1)
            (grads,) = torch.autograd.grad(expected.sum(), proposed)
            stride = CONSTANTS.action_step / (grads.square().mean().sqrt() + RMS_FLOOR)
            wanted = self._bounded((1 - CONSTANTS.action_decay) * means.detach() + stride * grads)
            loss = 0.5 * (means - wanted).square().sum(1).mean()
        regrets = self._regrets(values.detach(), allowed)
        for logits, regret, legal in zip(*map(self._segments, (outputs, regrets, allowed)), strict=True):
            spread = CONSTANTS.temperature * regret.sum() / legal.sum() + RMS_FLOOR
            wanted = (-regret / spread).masked_fill(~legal, -torch.inf).softmax(1)
            log_probabilities = logits.masked_fill(~legal, -torch.inf).log_softmax(1).masked_fill(~legal, 0)
            loss = loss - (wanted * log_probabilities).sum(1).mean()
        return loss

    def _probabilities(self, outputs: Tensor, allowed: Tensor) -> Tensor:
        logits = outputs[:, : allowed.shape[1]].masked_fill(~allowed, -torch.inf)
        return torch.cat([logits[:, :0], *(segment.softmax(1) for segment in self._segments(logits))], dim=1)

    def _regrets(self, values: Tensor, allowed: Tensor) -> Tensor:
        """How far each choice lies below the best of its segment. 0 for one that is masked."""
        segments = self._segments(values[:, 1:].masked_fill(~allowed, -torch.inf))
        regrets = [segment.amax(1, keepdim=True) - segment for segment in segments]
        return torch.cat([values[:, :0], *regrets], dim=1).masked_fill(~allowed, 0)

    def _segments(self, columns: Tensor) -> tuple[Tensor, ...]:
        actions = self.policy.spaces.actions
        return columns[:, : actions.num_choices].split(actions.choices, dim=1) if actions.choices else ()

    def _run_actor(self, obs: dict[str, Tensor]) -> Tensor:
        features, _ = self.policy.perceive(self.policy.actor_view(obs), torch.zeros(0))
        return self.policy.actor(*features)

    def _encoded(self, critic: QNetwork, obs: dict[str, Tensor]) -> Features:
        return critic.encoder(self.policy.critic_view(self.policy.normalizer(obs)))

    def _bounded(self, values: Tensor) -> Tensor:
        return values.clamp(self._limits[0], self._limits[1])


class CompiledSteps(TorchSteps):
    def __init__(self, policy: Policy, critic: QNetwork) -> None:
        from icm.compiled.binding import aligned_zeros, buffers_of, tower_of, workspace_for
        from icm.compiled.policy import network_of
        from icm.compiled.replay import Critic

        super().__init__(policy, critic)
        size, tower = CONSTANTS.replay_batch_size, tower_of(critic.tower)
        self._actor = network_of(policy, self.optimizer)
        shared = buffers_of(self.critic_optimizer, critic), self.target_weights.numpy(), tower

        def room() -> tuple[Any, Critic]:
            space = workspace_for([self._actor.actor], size, len(policy.spaces.observations.code_counts))
            critics_space = workspace_for([tower], size)._replace(hot=space.hot)
            return space, Critic(*shared, critics_space, self._limits.numpy(), aligned_zeros(size))

        self._room, self._assistants_room = room(), room()
        self._assistance: Callable[[], None] | None = None

    def assist(self, job: Future[Any]) -> None:
        while self._actor.gaussians and job.running():
            if assistance := self._assistance:
                assistance()
            time.sleep(POLL_SECONDS)

    def __call__(self, batches: Batches, value_range: tuple[float, float], pace: Pace) -> Squares:
        from icm.compiled.baton import IDLE, OVER
        from icm.compiled.jit import announcing_compilation
        from icm.compiled.replay import Minibatches, Rates, run_minibatches

        own, totals, minibatches = CONSTANTS, np.zeros(2), Minibatches(*batches[1:])
        rates = Rates(
            pace.learning_rate,
            MAX_GRAD_NORM,
            pace.target_rate,
            pace.caution,
            own.temperature,
            own.action_step,
            own.action_decay,
            *value_range,
        )
        seen, baton = self._stored(batches), np.array([IDLE], np.int64)
        shared = minibatches, self.critic_optimizer.steps, rates, totals, baton
        with_own_row = seen._replace(row=seen.row.copy())
        self._assistance = partial(run_minibatches, self._actor, *self._assistants_room, with_own_row, *shared, True)
        try:
            with announcing_compilation():
                run_minibatches(self._actor, *self._room, seen, *shared, False)
        finally:
            self._assistance, baton[0] = None, OVER
        self.critic_optimizer.steps += len(batches.places)
        self.optimizer.steps = self.critic_optimizer.steps // 2
        return Squares(*(totals / batches.places.size).tolist())

    def _stored(self, batches: Batches) -> "Seen":
        from icm.compiled.one_hot import usual_positions
        from icm.compiled.replay import Seen

        allowed, counts = batches.seen["allowed"], self.policy.spaces.observations.code_counts
        vector = batches.seen.get("vector", np.zeros((len(allowed), 0), np.float32))
        codes = batches.seen.get("codes", np.zeros((len(allowed), 0), np.uint8))
        first_positions = np.cumsum(counts) - counts
        usual = usual_positions(codes[batches.places[0]] + first_positions, counts)
        views = self.policy.actor_view.vector.numpy(), self.policy.critic_view.vector.numpy()
        table = self.policy.normalizer.table()
        return Seen(vector, codes, allowed, table, first_positions, usual, *views, vector[0].copy())
