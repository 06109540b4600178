"""Cloning stored steps: gradient steps on -log p(action | observation)."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from icm.config.constants import CONSTANTS
from icm.experience.best import draw_ranks
from icm.experience.store import Experience
from icm.exploration.cells import Cells
from icm.learners.lessons import MOST_WITH_MEMORY, Steps, memory_at, shuffle_noise, stored_steps
from icm.nets.adam import FlatAdam
from icm.nets.policy import Policy
from icm.system.nested import sent, take_rows

MAX_GRAD_NORM = 0.5
LEAST_SHARE = 0.25  # of the usual minibatches. Convolutions get that: they are dear, and soon learn a route by heart


class Cloning:
    """It has moments of its own, since its gradients are of quite another size than PPO's."""

    def __init__(self, policy: Policy, optimizer: FlatAdam, experience: Experience, compiled: bool) -> None:
        self.policy, self._experience, self._compiled = policy, experience, compiled
        self.optimizer = copy.copy(optimizer)
        self.optimizer.mean, self.optimizer.square = torch.zeros_like(optimizer.mean), torch.zeros_like(optimizer.mean)
        self._convolves = bool(policy.spaces.observations.images or getattr(policy.encoder, "grids", None))
        self._share = min(max(CONSTANTS.clone_weights / len(optimizer.weights), LEAST_SHARE), 1)

    def learn_episodes(
        self, lessons: Sequence[np.ndarray], effort: float, cells: Cells | None, rng: np.random.Generator
    ) -> float:
        """Each lesson is the rows of one, the best first. With `cells`, noise is shuffled."""
        policy, experience = self.policy, self._experience
        lessons = lessons[:MOST_WITH_MEMORY] if policy.memory else lessons
        noise = cells.noise_masks() if cells else {}
        is_by_heart = self._convolves and not noise  # shuffled noise makes each picture a new one
        batches = CONSTANTS.clone_batches * effort * (LEAST_SHARE if is_by_heart else self._share)
        count = max(round(batches), 1) * CONSTANTS.clone_batch_size
        lengths = np.array([len(rows) for rows in lessons])
        drawn = draw_ranks(len(lessons), count, rng)
        rows = np.concatenate(lessons)[(lengths.cumsum() - lengths)[drawn] + rng.integers(lengths[drawn])]
        if noise:
            steps, order = stored_steps(experience, rows), np.arange(count)
            shuffle_noise(steps, noise, rng)
        else:
            rows, order = np.unique(rows, return_inverse=True)
            steps = stored_steps(experience, rows)
        if policy.memory:
            steps["memory"] = memory_at(rows, lessons, experience, policy)
        return self.learn_steps(steps, order, CONSTANTS.clone_learning_rate / (2 if self._convolves else 1))

    def learn_steps(self, steps: Steps, order: np.ndarray, learning_rate: float) -> float:
        """`order` lists rows of `steps`, a batch at a time. Returns the mean loss."""
        log_std = self.policy.distribution.log_std.data
        before = log_std.clone()
        loss = self._descend(steps, order, learning_rate)
        log_std.copy_(before)  # a few routes say little of how widely to explore
        return loss

    def state_dict(self) -> dict[str, Any]:
        return self.optimizer.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state)

    def _descend(self, steps: Steps, order: np.ndarray, learning_rate: float) -> float:
        policy, size, losses = self.policy, CONSTANTS.clone_batch_size, []
        if self._compiled:
            from icm.compiled.cloning import clone

            return clone(policy, self.optimizer, steps, order, size, learning_rate, MAX_GRAD_NORM)
        for rows in torch.from_numpy(order).split(size):
            batch = sent(take_rows(steps, rows), policy.device)
            outputs = policy.actor(*policy.features(batch["obs"], batch["memory"])[0])
            loss = -policy.distribution.log_prob_and_entropy(outputs, batch["allowed"], batch["action"])[0].mean()
            self.optimizer.minimize(loss, learning_rate, MAX_GRAD_NORM)
            losses.append(loss.detach())
        return float(torch.stack(losses).mean())
