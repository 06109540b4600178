"""The reference actor: it runs any policy on any device."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from icm.envs.spaces.observations import Packed
from icm.nets.dense import Features
from icm.nets.distributions import draw_noise, noise_rows
from icm.nets.policy import Policy
from icm.rollout.course import Decide
from icm.rollout.holding import holding
from icm.rollout.storage import Observations, RolloutStorage
from icm.system.graphs import Replayed


class TorchActor:
    def __init__(self, policy: Policy, storage: RolloutStorage) -> None:
        self.policy, self.storage = policy, storage
        self._outputs: list[Tensor] = []
        self._features: list[Features] = []
        self._step = Replayed(self._step_once, policy.device) if policy.fits_cuda_graph else self._step_once

    def begin(self, rng: np.random.Generator) -> Callable[..., None]:
        policy, fields, device = self.policy, self.storage.fields, self.policy.device
        noise = draw_noise(policy.spaces.actions, fields.action.shape[:2], rng).to(device)
        allowed_flags, no_state = fields.allowed.numpy(), fields.memory[0].to(device)
        self._outputs, self._features = [], []
        # Values are cheapest in one batch after the rollout, unless that would mean encoding every picture again.
        settled = policy.normalizer.moments.count or not policy.normalizer.active  # the first rollout sets its scale
        keeps_features = policy.spaces.observations.images and policy.critic_encoder is None and settled

        def act(step: int, copies: slice = slice(None)) -> None:
            rows = step, copies
            obs = {name: part[rows].to(device) for name, part in fields.obs.items()}
            state = fields.memory[rows].to(device) if policy.memory else no_state[copies]
            allowed = None if allowed_flags[rows].all() else fields.allowed[rows].to(device)
            features, fields.action[rows], outputs, state = self._step(obs, state, allowed, noise[rows])
            if keeps_features:
                self._features.append(features)
            self._outputs.append(outputs)
            if policy.memory:
                fields.memory[step + 1, copies] = state

        return act

    @torch.no_grad()
    def _step_once(
        self, obs: Observations, state: Tensor, allowed: Tensor | None, noise: Tensor
    ) -> tuple[Features, Tensor, Tensor, Tensor]:
        features, state = self.policy.perceive(self.policy.actor_view.forward(obs), state)
        return features, *self.policy.decide(features, state, allowed, noise)

    @torch.no_grad()
    def finish(self) -> None:
        fields, device, steps = self.storage.fields, self.policy.device, self.storage.step
        allowed, actions = fields.allowed[:steps].flatten(0, 1), fields.action[:steps].flatten(0, 1)
        distribution, outputs = self.policy.distribution, torch.cat(self._outputs)
        log_probs, _ = distribution.log_prob_and_entropy(outputs, allowed.to(device), actions.to(device))
        fields.action_log_probs[:steps] = log_probs.view_as(fields.action_log_probs[:steps])
        if fields.distribution.shape[2]:
            fields.distribution[:steps] = distribution.record(outputs).view_as(fields.distribution[:steps])

    @torch.no_grad()
    def values(self) -> Tensor | None:
        features, self._features = self._features, []
        return self.policy.critic(*Features.stacked(features)).cpu() if features else None

    def episode(self, rng: np.random.Generator | None = None, breaks_loops: bool = False) -> Decide:
        decide = batch_episode(self.policy, 1, rng, breaks_loops)

        def decide_for_one(obs: Packed, allowed: np.ndarray | None) -> np.ndarray:
            return decide({name: part[None] for name, part in obs.items()}, None if allowed is None else allowed[None])[
                0
            ]

        return decide_for_one


def batch_episode(policy: Policy, copies: int, rng: np.random.Generator | None, breaks_loops: bool = False) -> Decide:
    """The same for rows of copies that begin an episode together."""
    device = policy.device
    state = policy.first_state(copies, breaks_loops)
    draws = rng and noise_rows(policy.spaces.actions, copies, policy.noise_correlation, rng)

    @torch.no_grad()
    def decide(obs: Packed, allowed: np.ndarray | None) -> np.ndarray:
        nonlocal state
        rows = {name: torch.from_numpy(part).to(device) for name, part in obs.items()}
        mask = None if allowed is None else torch.from_numpy(allowed).to(device)
        noise = torch.from_numpy(next(draws)).to(device) if draws else None
        actions, _, state = policy.act(policy.actor_view(rows), state, mask, noise)
        return actions.cpu().numpy()

    return holding(decide, policy, copies)
