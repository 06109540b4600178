"""A critic that learns the task's own reward from all of the experience, and a policy that follows it."""

import logging
import math
from collections import deque
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from icm.config.constants import CONSTANTS
from icm.experience.doubts import StoredDoubt
from icm.experience.hindsight import Hindsight
from icm.experience.mirror import Mirror
from icm.experience.returns import NStepReturns, Windows, held_actions, stored_outcomes
from icm.experience.store import Experience, RewardRange
from icm.learners.planning import Plan
from icm.learners.players import Player
from icm.learners.replay_steps import Batches, Pace, TorchSteps
from icm.nets.policy import Policy
from icm.system.helper import Helper

FEWEST_BATCHES, MOST_BATCHES = 32, 128  # in one call. Fewer cost more to draw than to learn from
LEAST_UNIT = 0.1  # of the largest reward. Early on the targets are nearly all 0, and their RMS says nothing
LONGEST_HORIZON = 1e6
DOUBTED_ROWS = 2048
AVERAGED_SHARE = 0.1  # the most of all updates so far

log = logging.getLogger(__name__)


class _Job(NamedTuple):
    weights: Future[Tensor]
    rows: int


class ReplayLearner:
    """It waits for a plan. The critic's unit is the RMS of its targets, so the scale of the reward does not matter.

    Its `helper` learns while the player plays. The player's weights are those of a fixed lag behind, whether or not
    that has a thread, so the run is the same on any number of cores.
    """

    def __init__(
        self,
        player: Player,
        weights: Tensor,
        steps: TorchSteps,
        experience: Experience,
        objective: str,
        hindsight: Hindsight | None = None,
    ) -> None:
        """`weights` are the player's, flat."""
        self.player, self._weights, self.hindsight = player, weights, hindsight
        self._steps, self._experience, self._objective = steps, experience, objective
        self.helper = Helper()
        self._under_way: deque[_Job] = deque()
        self._mirror = Mirror(experience.seen, player.policy.device)
        self.plan: Plan | None = None
        self._imagined = RewardRange()  # under other goals
        self._unit = 0.0
        self._counted = 0  # of the experience's steps, those that rows have been granted for
        self._rows_due = 0.0
        self._loss: float | None = None
        self._is_ready = False
        self._doubted = np.zeros(0, np.int64)  # rows
        self._mean: Tensor | None = None  # of the policy's weights

    @property
    def is_ready(self) -> bool:
        return self._is_ready

    def begin(self, plan: Plan, rng: np.random.Generator) -> None:
        self.plan = plan
        if self.hindsight and (objection := self.hindsight.objection(rng)):
            log.warning("Steps are not learned from for other goals. %s", objection)
            self.hindsight = None
        if self.hindsight:
            for policy in (self.player.policy, self._steps.policy):
                policy.distribution.log_std.data.fill_(math.log(CONSTANTS.hindsight_noise))

    def start_from(self, other: Policy) -> None:
        """Until it has learned anything."""
        if not (self.is_ready or self._under_way):
            self.player.act_like(other)
            self._steps.optimizer.weights.copy_(self._weights)

    def learn(self, effort: float, rng: np.random.Generator) -> None:
        """From `effort` * the plan's ratio of rows, for each step that has been stored since the last time."""
        if self.plan is None:
            return
        experience, size = self._experience, CONSTANTS.replay_batch_size
        fresh = min(experience.count - self._counted, MOST_BATCHES * size)  # it may have waited long for a reward
        self._rows_due += effort * self.plan.ratio * fresh
        self._counted = experience.count
        while (count := min(int(self._rows_due / size), MOST_BATCHES)) >= FEWEST_BATCHES:
            self._rows_due -= count * size
            if batches := self._batches(count, self.plan, rng):
                job = partial(self._learn_from, self._safe_from_the_store(batches), self.plan, self._rewards())
                self._under_way.append(_Job(self.helper.do(job), count * size))
                self._keep_at_most(max(CONSTANTS.replay_lag * self.plan.ratio, count * size))

    def favour(self, doubt: StoredDoubt, rng: np.random.Generator) -> None:
        """Until the next time, a share of the rows are steps from where the curiosity model has most to learn."""
        if len(rows := self._experience.draw_steps(DOUBTED_ROWS, rng)):
            self._doubted = rows[doubt.favour(rows, DOUBTED_ROWS, rng)]

    def catch_up(self) -> None:
        """Give the player all that has been handed in. Nothing is then under way."""
        self._keep_at_most(0)

    def make_room(self, rows: int) -> None:
        """Before so many are stored. What is under way may be reading those that they would write over."""
        if self._under_way and 0 < self._experience.seen.room <= rows:
            self._under_way[-1].weights.result()

    def _keep_at_most(self, rows: float) -> None:
        while sum(job.rows for job in self._under_way) > rows:
            weights = self._under_way.popleft().weights
            self._steps.assist(weights)
            self._weights.copy_(weights.result())
            self._is_ready = True

    def _safe_from_the_store(self, batches: Batches) -> Batches:
        """A full store writes over its rows all the time, so a thread needs copies."""
        seen = self._experience.seen
        is_at_risk = self.helper.is_at_work and batches.seen is seen.columns and not seen.room
        return batches.with_own_rows() if is_at_risk else batches

    def _rewards(self) -> RewardRange:
        of_success = self._objective == "success" and not self.hindsight
        return RewardRange(high=1.0) if of_success else self._experience.reward_range.joined(self._imagined)

    def figures(self) -> dict[str, float]:
        return {} if self._loss is None else {"replay/loss": self._loss, "replay/unit": self._unit}

    def state_dict(self) -> dict[str, Any]:
        counts = {"unit": self._unit, "counted": self._counted, "rows_due": self._rows_due, "loss": self._loss}
        chosen = {"plan": self.plan and self.plan._asdict(), "relabels": bool(self.hindsight)}
        parts = {name: part.state_dict() for name, part in self._parts().items()}
        rest = {"imagined": vars(self._imagined).copy(), "mean": self._mean, "doubted": self._doubted}
        return parts | counts | chosen | rest

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.plan = Plan(**state["plan"]) if state["plan"] else None
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.hindsight = self.hindsight if state["relabels"] else None
        self._unit, self._loss, self._imagined = state["unit"], state["loss"], RewardRange(**state["imagined"])
        self._counted, self._rows_due, self._mean = state["counted"], state["rows_due"], state["mean"]
        self._is_ready, self._doubted = self._loss is not None, state["doubted"]

    def _parts(self) -> dict[str, Any]:
        if self.plan is None:
            return {}
        steps = self._steps
        networks = {
            "policy": steps.policy,
            "played": self.player.policy,
            "critic": steps.critic,
            "target": steps.target,
        }
        return networks | {
            "player": self.player,
            "optimizer": steps.optimizer,
            "critic_optimizer": steps.critic_optimizer,
        }

    def _draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Never by outcome: to favour the steps before a reward would make a gamble look better than it is."""
        experience = self._experience
        rows = experience.draw_steps(int(CONSTANTS.recent_share * count), rng, newest=0.1)
        if len(doubted := self._doubted[self._doubted >= experience.first]):
            rows = np.append(rows, rng.choice(doubted, int(CONSTANTS.doubted_share * count)))
        return rng.permutation(np.append(rows, experience.draw_steps(count - len(rows), rng)))

    def _batches(self, count: int, plan: Plan, rng: np.random.Generator) -> Batches | None:
        """None if the store has nothing to give."""
        experience, hindsight, size = self._experience, self.hindsight, CONSTANTS.replay_batch_size
        relabelled = int(hindsight.share_of_rows(rng) * count * size) if hindsight else 0
        rows, goals = self._draw(count * size - relabelled, rng), None
        if not len(rows):
            return None
        windows = Windows.of(experience, rows, plan.n_step * plan.action_repeat)
        column = "success" if self._objective == "success" and not hindsight else "reward"
        drawn = windows.returns(*stored_outcomes(experience, windows, column), plan.gamma)
        if hindsight:
            more_rows, goals = hindsight.draw(relabelled, rng)
            windows = Windows.of(experience, more_rows, plan.action_repeat)  # later actions were meant for another goal
            rewards, terminates = hindsight.outcomes(windows, goals)
            self._imagined.take_in(rewards[windows.is_step], terminates[windows.is_step])
            more = windows.returns(rewards, terminates, plan.gamma)
            drawn = NStepReturns(*map(np.concatenate, zip(drawn, more, strict=True)))
            goals = np.concatenate([hindsight.desired(rows), goals])
        actions, is_held = held_actions(experience, drawn.rows, plan.action_repeat)
        if not is_held.any():
            return None
        order = np.resize(rng.permutation(np.flatnonzero(is_held)), count * size)
        rows, later, returns, discounts, actions = (part[order] for part in (*drawn, actions))
        parts = rows % experience.seen.capacity, later % experience.seen.capacity, actions, returns, discounts
        seen = experience.seen.columns if hindsight else self._mirror.columns()
        batches = Batches(seen, *(part.reshape(count, size, *part.shape[1:]) for part in parts))
        if hindsight and goals is not None:
            batches = batches.with_own_rows()
            hindsight.with_goals(batches.seen, np.concatenate([goals[order]] * 2))
        return batches

    def _learn_from(self, batches: Batches, plan: Plan, rewards: RewardRange) -> Tensor:
        """Returns the weights to play with: for a body their running mean, since the latest jump about."""
        least_unit = LEAST_UNIT * max(-rewards.low, -rewards.last_low, rewards.largest) or 1.0
        self._change_unit(max(self._unit, least_unit))
        horizon = 1 / max(1 - plan.gamma, 1 / LONGEST_HORIZON)
        lowest = (horizon * rewards.low + rewards.last_low) / self._unit
        highest = (horizon * rewards.high + rewards.last_high) / self._unit
        age = max(self._steps.critic_optimizer.steps / plan.steady_updates, 1)
        pace = Pace(plan.learning_rate / math.sqrt(age), plan.target_rate, plan.caution)
        squares = self._steps(batches._replace(returns=batches.returns / self._unit), (lowest, highest), pace)
        self._loss = 0.5 * squares.error
        self._change_unit(max(self._unit * math.sqrt(0.9 + 0.1 * squares.target), least_unit))
        weights = self._steps.optimizer.weights
        if not (window := min(plan.averaged_updates, AVERAGED_SHARE * self._steps.critic_optimizer.steps)):
            return weights.clone()
        earlier = weights if self._mean is None else self._mean.to(weights.device)
        self._mean = weights.lerp(earlier, math.exp(-len(batches.places) / window))
        return self._mean

    def _change_unit(self, unit: float) -> None:
        if self._unit and unit != self._unit:
            self._steps.critic.rescale(self._unit / unit)
            self._steps.target.rescale(self._unit / unit)
        self._unit = unit
