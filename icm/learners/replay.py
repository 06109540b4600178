"""A critic that learns the task's own reward from all of the experience, and a policy that follows it."""

import math
from typing import Any

import numpy as np

from icm.config.constants import CONSTANTS
from icm.experience.returns import NStepReturns, n_step_returns
from icm.experience.store import RewardRange
from icm.learners.players import Player
from icm.learners.replay_steps import TorchSteps

FEWEST_BATCHES, MOST_BATCHES = 32, 128  # in one call. Fewer cost more to draw than to learn from
LEAST_UNIT = 0.1  # of the largest reward. Early on the targets are nearly all 0, and their RMS says nothing
LONGEST_HORIZON = 1e6


class ReplayLearner:
    """The critic's unit is the RMS of its targets, so the scale of the reward does not matter."""

    def __init__(self, player: Player, steps: TorchSteps, ratio: float, gamma: float, objective: str) -> None:
        self.player, self.ratio, self._steps, self._gamma, self._objective = player, ratio, steps, gamma, objective
        self._experience = steps.experience
        has_choices = bool(player.policy.spaces.actions.choices)
        self._n_step = CONSTANTS.discrete_n_step if has_choices else CONSTANTS.continuous_n_step
        self._unit = 0.0
        self._counted = 0  # of the experience's steps, those that rows have been granted for
        self._rows_due = 0.0
        self._loss: float | None = None

    @property
    def is_ready(self) -> bool:
        return self._steps.critic_optimizer.steps > 0

    def learn(self, effort: float, rng: np.random.Generator) -> None:
        """From `effort` * `ratio` rows for each step that has been stored since the last time."""
        experience, size = self._experience, CONSTANTS.replay_batch_size
        fresh = min(experience.count - self._counted, MOST_BATCHES * size)  # it may have waited long for a reward
        self._rows_due += effort * self.ratio * fresh
        self._counted = experience.count
        while (count := min(int(self._rows_due / size), MOST_BATCHES)) >= FEWEST_BATCHES:
            self._rows_due -= count * size
            if len(rows := self._draw(count * size, rng)) == count * size:
                self._learn_from(rows)

    def figures(self) -> dict[str, float]:
        return {} if self._loss is None else {"replay/loss": self._loss, "replay/unit": self._unit}

    def state_dict(self) -> dict[str, Any]:
        counts = {"unit": self._unit, "counted": self._counted, "rows_due": self._rows_due, "loss": self._loss}
        return {name: part.state_dict() for name, part in self._parts().items()} | counts

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self._unit, self._loss = state["unit"], state["loss"]
        self._counted, self._rows_due = state["counted"], state["rows_due"]

    def _parts(self) -> dict[str, Any]:
        steps = self._steps
        networks = {"policy": steps.policy, "critic": steps.critic, "target": steps.target}
        return networks | {
            "player": self.player,
            "optimizer": steps.optimizer,
            "critic_optimizer": steps.critic_optimizer,
        }

    def _draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Never by outcome: to favour the steps before a reward would make a gamble look better than it is."""
        experience = self._experience
        rows = experience.draw_steps(int(CONSTANTS.recent_share * count), rng, newest=0.1)
        return rng.permutation(np.append(rows, experience.draw_steps(count - len(rows), rng)))

    def _learn_from(self, rows: np.ndarray) -> None:
        of_success = self._objective == "success"
        rewards = RewardRange(high=1.0) if of_success else self._experience.reward_range
        least_unit = LEAST_UNIT * max(-rewards.low, -rewards.last_low, rewards.largest) or 1.0
        self._change_unit(max(self._unit, least_unit))
        drawn = n_step_returns(self._experience, rows, "success" if of_success else "reward", self._gamma, self._n_step)
        drawn = drawn._replace(returns=drawn.returns / self._unit)
        horizon = 1 / max(1 - self._gamma, 1 / LONGEST_HORIZON)
        lowest = (horizon * rewards.low + rewards.last_low) / self._unit
        highest = (horizon * rewards.high + rewards.last_high) / self._unit
        batches = NStepReturns(*(part.reshape(-1, CONSTANTS.replay_batch_size) for part in drawn))
        age = max(self._steps.critic_optimizer.steps / CONSTANTS.steady_updates, 1)
        squares = self._steps(batches, (lowest, highest), CONSTANTS.replay_learning_rate / math.sqrt(age))
        self._loss = 0.5 * squares.error
        self._change_unit(max(self._unit * math.sqrt(0.9 + 0.1 * squares.target), least_unit))

    def _change_unit(self, unit: float) -> None:
        if self._unit and unit != self._unit:
            self._steps.critic.rescale(self._unit / unit)
            self._steps.target.rescale(self._unit / unit)
        self._unit = unit
