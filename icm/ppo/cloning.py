"""Imitating kept episodes: gradient steps on -log p(action | observation), between PPO's updates."""

import copy
from typing import Any

import numpy as np
import torch

from icm.nets.adam import FlatAdam
from icm.nets.policy import Policy
from icm.ppo.imitation import Steps
from icm.system.nested import sent, take_rows

MAX_GRAD_NORM = 0.5


class Cloning:
    """It has moments of its own, since its gradients are of quite another size than PPO's."""

    def __init__(self, policy: Policy, optimizer: FlatAdam, batch_size: int, compiled: bool) -> None:
        self.policy, self.batch_size = policy, batch_size
        self.optimizer = copy.copy(optimizer)
        self.optimizer.mean, self.optimizer.square = torch.zeros_like(optimizer.mean), torch.zeros_like(optimizer.mean)
        self._compiled = compiled

    def __call__(self, steps: Steps, order: np.ndarray, rate: float) -> float:
        """`order` lists rows of `steps`, a batch at a time. Returns the mean loss."""
        if self._compiled:
            from icm.compiled.cloning import clone

            return clone(self.policy, self.optimizer, steps, order, self.batch_size, rate, MAX_GRAD_NORM)
        policy, losses = self.policy, []
        for rows in torch.from_numpy(order).split(self.batch_size):
            batch = sent(take_rows(steps, rows), policy.device)
            outputs = policy.actor(*policy.features(batch["obs"], batch["memory"])[0])
            loss = -policy.distribution.log_prob_and_entropy(outputs, batch["allowed"], batch["action"])[0].mean()
            self.optimizer.minimize(loss, rate, MAX_GRAD_NORM)
            losses.append(loss.detach())
        return float(torch.stack(losses).mean())

    def state_dict(self) -> dict[str, Any]:
        return self.optimizer.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state)
