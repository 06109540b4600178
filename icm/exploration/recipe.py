"""The default recipe for sparse tasks: it reads the task, chooses its parts, and steers each update."""

import logging
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from icm.config.exploration import ExplorationSettings
from icm.curiosity.curiosity import Curiosity
from icm.curiosity.transitions import Transitions
from icm.envs.stepping.routes import Route, Trace
from icm.exploration.breakthroughs import Breakthroughs
from icm.exploration.cells import Cells
from icm.exploration.demonstrations import Demonstrations
from icm.exploration.explorer import Explorer, Parts
from icm.exploration.hindsight import Hindsight
from icm.exploration.imitating import rows_to_imitate
from icm.exploration.reading import MOST_STEPS_READ, Reader, Task
from icm.exploration.steering import (
    counted_prizes,
    for_pictures,
    lost_lives,
    scaled_rewards,
    steer,
    steer_in_a_game,
    steer_without_reward,
)
from icm.exploration.successes import Kept
from icm.exploration.visits import CellVisits
from icm.exploration.wording import NO_HINDSIGHT, describe, findings
from icm.ppo.cloning import Cloning
from icm.ppo.imitation import Steps
from icm.ppo.ppo import Steering
from icm.rollout.collector import Collector
from icm.rollout.course import Course
from icm.rollout.rollout import Rollout
from icm.system.nested import as_arrays
from icm.system.seeding import stream_seed

FADED_BONUS = 0.3  # the share that is left after a success, and on changing levels
LONE_BONUS = 5.0  # until then, if no walks help. A smaller one is lost in the critic's error
GAME_BONUS = 2.0  # throughout, since there is always a further room
BREAKTHROUGH = 1.5  # beside a prize of 5
FIRST_RECUT = 8  # updates
DENSE_DECAY = 0.5  # once returns level off, any bonus is all that tells actions apart
BATCHES, BATCH_SIZE = 128, 64  # of imitation, after each update
FEWER_BATCHES = 32  # on changing levels and pictures, where a few routes are soon learned by heart
ENDING_BATCHES = 16  # of the policy's own successes on changing levels
IMITATION_RATE, CONVOLUTION_RATE = 2e-3, 1e-3
HINDSIGHT_BATCHES, HINDSIGHT_RATE = 64, 1e-3

log = logging.getLogger(__name__)


class Scope(NamedTuple):
    """What the rest of the settings leave to the recipe."""

    unasked: bool  # whether parts that are `auto` may come on
    episodic: bool
    scales_reward: bool
    uses_reward: bool
    steers: bool  # whether the bonus is one whose scale the recipe knows


class Plan(NamedTuple):
    """For one update. None leaves a thing as it is without the recipe."""

    rewards: Tensor | None = None
    bonus_left: float | None = None  # the share of the bonus that success has left
    steering: Steering | None = None
    stops: Tensor | None = None  # the rows at which returns stop, though the episode goes on


class Recipe:
    def __init__(
        self,
        settings: ExplorationSettings,
        scope: Scope,
        collector: Collector,
        curiosity: Curiosity | None,
        cloning: Cloning,
        gamma: float,
        seed: int,
    ) -> None:
        self._settings, self._scope, self._gamma, self._seed = settings, scope, gamma, seed
        self._collector, self._curiosity, self._cloning = collector, curiosity, cloning
        self._spaces, self._can_replay = collector.envs.spaces, collector.envs.can_replay
        self._reader = Reader(self._spaces, collector.storage.num_envs)
        self._unread: list[Trace] = []  # this rollout's episodes, while the task is not yet known
        self.task: Task | None = None
        self.explorer: Explorer | None = None  # None on a task where every part steps aside
        self.demonstrations: Demonstrations | None = None
        self.hindsight: Hindsight | None = None
        self.breakthroughs: Breakthroughs | None = None
        self._said: list[str] = []
        collector.take_starts_from(self)

    def next_route(self, finished: Trace, course: Course) -> Route | None:
        if not (explorer := self.explorer):
            self._unread.append(finished)
            return None
        if not self._can_replay:
            explorer.step += len(finished.actions)
            explorer.take(finished, whole=True)
            return None
        if not (self.demonstrations and self._starts_along_demonstrations):
            return explorer.next_route(finished, course)
        self.demonstrations.replay_one(course, explorer.take)
        route = explorer.next_route(finished, course) or self.demonstrations.route(explorer.rng)
        return route if route is not None and len(route.actions) < course.steps_left else None

    @property
    def _starts_along_demonstrations(self) -> bool:
        switch, task = self._settings.backward_starts, self.task
        return bool(task and not task.slow) if switch == "auto" else switch

    def plan(self, rollout: Rollout, update: int) -> Plan:
        plan = self._plan(rollout, update)
        if plan.steering and self._spaces.observations.images and self._settings.sharpening:
            return plan._replace(steering=for_pictures(plan.steering))
        return plan

    def _plan(self, rollout: Rollout, update: int) -> Plan:
        if self.task is None and self._reader.add(rollout):
            self._read(rollout)
        self._unread = []
        if self.demonstrations and self.task:  # until then, play must stay random for the task to be read
            self.demonstrations.note(rollout, self.task.usual_return)
        if not (explorer := self.explorer):
            return Plan()
        explorer.rng = self._rng("walks", update + 1)
        self._recut_cells(explorer, rollout, update)
        if self.hindsight:
            self.hindsight.add(rollout)
        self._say_what_is_new(explorer)
        if explorer.task.is_game:
            rewards = counted_prizes(rollout) if self._scope.scales_reward else None
            return Plan(rewards, GAME_BONUS, steer_in_a_game(explorer.parts), lost_lives(rollout, explorer.cells))
        if explorer.task.dense or explorer.handed_over:
            return Plan()
        if not self._scope.uses_reward:
            return Plan(None, 1.0, steer_without_reward(self._settings)) if self._scope.steers else Plan()
        faded = explorer.successes or explorer.must_generalize
        share = FADED_BONUS if faded else 1.0 if explorer.parts.returning else LONE_BONUS
        bonus_left = (1 - explorer.standard.rate) * share if self._scope.steers else None
        scales = self._scope.scales_reward and not explorer.is_a_race
        rewards = scaled_rewards(rollout, explorer.standard) if scales else None
        if self.breakthroughs and rewards is not None:
            rewards = rewards + BREAKTHROUGH * _help_left(explorer.standard.rate) * self.breakthroughs.find(rollout)
        return Plan(rewards, bonus_left, steer(rollout, explorer, self._hindsight_left))

    def imitate(self, update: int) -> dict[str, float]:
        """Less as the policy succeeds by itself."""
        explorer, given = self.explorer, self.demonstrations
        figures: dict[str, float] = {}
        if given and self.task and (batches := round(BATCHES * given.weight**2)):
            loss = self._clone([given.episodes], batches, self._rng("demonstrations", update))
            figures |= {"exploration/demonstration_loss": loss, "exploration/demonstration_weight": given.weight}
        if explorer and self._imitates(explorer) and (batches := self._imitation_batches(explorer)):
            loss = self._clone(explorer.lessons(), batches, self._rng("imitation", update))
            figures["exploration/imitation_loss"] = loss
        if self.hindsight and (left := self._hindsight_left):
            count = HINDSIGHT_BATCHES * BATCH_SIZE
            steps = self.hindsight.rows_to_imitate(count, self._rng("hindsight", update))
            figures["exploration/hindsight_loss"] = self._clone_rows(steps, np.arange(count), HINDSIGHT_RATE * left)
        return figures

    @property
    def _hindsight_left(self) -> float:
        if not (self.explorer and self.hindsight and self.hindsight.is_in_control):
            return 0.0
        return _help_left(self.explorer.standard.rate)

    def _imitates(self, explorer: Explorer) -> bool:
        follows = explorer.parts.imitation and explorer.follows_successes
        return follows or (bool(explorer.successes) and self._imitates_anyway(explorer))

    def _imitation_batches(self, explorer: Explorer) -> int:
        rate = explorer.standard.rate
        if not explorer.follows_successes:  # a few lucky levels would be learned by heart, and end all exploring
            return round(ENDING_BATCHES * _help_left(rate) * explorer.successes.fullness**0.5)
        batches = FEWER_BATCHES if explorer.task.changing_level or self._spaces.observations.images else BATCHES
        return batches if explorer.needs_one_way else round(batches * (1 - rate) ** 2)

    def _imitates_anyway(self, explorer: Explorer) -> bool:
        """On changing levels it pays only where successes stay rare for long, so it must be asked for."""
        return self._settings.imitation is True and explorer.task.changing_level

    def _clone(self, groups: list[list[Kept]], batches: int, rng: np.random.Generator) -> float:
        policy, cells = self._cloning.policy, self.explorer.cells if self.explorer else None
        steps, order = rows_to_imitate(groups, batches * BATCH_SIZE, cells, policy, rng)
        convolves = self._spaces.observations.images or getattr(policy.encoder, "grids", None)
        return self._clone_rows(steps, order, CONVOLUTION_RATE if convolves else IMITATION_RATE)

    def _clone_rows(self, steps: Steps, order: np.ndarray, rate: float) -> float:
        log_std = self._cloning.policy.distribution.log_std.data
        before = log_std.clone()
        loss = self._cloning(steps, order, rate)
        log_std.copy_(before)  # a few routes say little of how widely to explore
        return loss

    def figures(self, rollout: Rollout) -> dict[str, float]:
        if not (explorer := self.explorer):
            return {}
        figures = {"policy_share": len(rollout.action) / rollout.env_steps, "recent_success": explorer.standard.rate}
        if explorer.parts.returning and explorer.uses_routes:
            figures["cells"] = len(explorer.archive)
        if self.breakthroughs:
            figures["breakthroughs"] = self.breakthroughs.last_count
        if explorer.first_success:
            figures["first_success"] = explorer.first_success
        if explorer.deterministic:
            figures["deterministic_success"] = float(np.mean(explorer.deterministic))
        return {f"exploration/{name}": value for name, value in figures.items()}

    def state_dict(self) -> dict[str, Any]:
        state = {"task": self.task._asdict()} if self.task else {"reader": self._reader.state_dict()}
        if explorer := self.explorer:
            state |= {"cells": explorer.cells.state_dict(), "explorer": explorer.state_dict()}
        if self.hindsight:
            state["hindsight"] = self.hindsight.state_dict()
        if self.breakthroughs:
            state["breakthroughs"] = self.breakthroughs.state_dict()
        if self.demonstrations:
            state["demonstrations"] = self.demonstrations.state_dict()
        if self.explorer or self.demonstrations:
            state["cloning"] = self._cloning.state_dict()
        return state

    def load_state_dict(self, state: dict[str, Any], update: int) -> None:
        if "cloning" in state:
            self._cloning.load_state_dict(state["cloning"])
        if "demonstrations" in state:
            self.demonstrations = Demonstrations([])
            self.demonstrations.load_state_dict(state["demonstrations"])
        if "reader" in state:
            self._reader.load_state_dict(state["reader"])
            return
        self._choose(Task(**state["task"]), Cells(self._reader.columns, state["cells"]) if "cells" in state else None)
        if self.hindsight:
            self.hindsight.load_state_dict(state["hindsight"])
        if self.breakthroughs and "breakthroughs" in state:
            self.breakthroughs.load_state_dict(state["breakthroughs"])
        if explorer := self.explorer:
            explorer.load_state_dict(state["explorer"])
            explorer.rng, self._said = self._rng("walks", update), self._findings(explorer)

    def _read(self, rollout: Rollout) -> None:
        cells = self._reader.cells(rollout)
        seconds = self._collector.envs.call_one(0, "seconds_per_step") if self._can_replay else 0.0
        task = self._reader.task(cells, seconds)
        is_game = self._scope.unasked and bool(cells.position_bytes) and not task.dense
        self._choose(task._replace(dense=task.dense and self._scope.uses_reward, is_game=is_game), cells)
        if explorer := self.explorer:
            explorer.step, explorer.was_shown = self._collector.step, self.demonstrations is not None
            for trace in self._unread:
                explorer.take(trace, whole=True)
        assert self.task
        for line in describe(self.task, explorer, self._scope.episodic, self.hindsight is not None):
            log.warning(line)
        if self._settings.hindsight is True and not self.hindsight:
            log.warning(NO_HINDSIGHT)

    def _choose(self, task: Task, cells: Cells | None) -> None:
        wanted = self._scope.unasked and not task.dense
        imitates = wanted and not task.is_game
        replays = imitates and self._can_replay and not task.slow
        by_itself = Parts(replays, replays, imitates, wanted, wanted, wanted)
        given = [getattr(self._settings, name) for name in Parts._fields]
        parts = Parts(*(auto if switch == "auto" else switch for switch, auto in zip(given, by_itself, strict=True)))
        self.task, self._reader = task, Reader(self._spaces, 0)
        if self._curiosity and self._scope.steers and task.dense:
            self._curiosity.scaler.auto_decay = DENSE_DECAY
            self._curiosity.replay = None  # so small a bonus is not worth twice the learning
        if self._curiosity and task.is_game:
            if self._scope.episodic:  # nothing in RAM is so hard to foresee as a death, so the ICM would pay for dying
                self._curiosity.drop_models()
            self._curiosity.scaler.auto_normalize = "scaled"
        if cells is None or (task.dense and not any(parts)):
            self._collector.take_starts_from(None)
            return
        self.explorer = Explorer(task, parts, cells, self._spaces.actions, self._gamma, self._settings.memory_mb)
        if parts.hindsight:
            self.hindsight = Hindsight.if_possible(self._cloning.policy, self._settings.memory_mb * 1e6 / 4)
        if self._settings.breakthroughs and task.changing_level:
            breakthroughs = Breakthroughs(self._spaces.observations)
            self.breakthroughs = breakthroughs if breakthroughs.grids else None
        if self._curiosity and self._scope.episodic and not task.dense:
            if self._curiosity.places and task.changing_level:  # places alone pay for turning on the spot
                self._curiosity.also_multiply_by(CellVisits(cells))
            else:
                self._curiosity.multiply_by(CellVisits(cells, task.is_game))

    def _recut_cells(self, explorer: Explorer, rollout: Rollout, update: int) -> None:
        """On pictures, by the ICM's features, each time that the number of updates has doubled."""
        cells, is_due = explorer.cells, update >= FIRST_RECUT and update.bit_count() == 1
        if not (is_due and self._curiosity and cells.columns.pixels.any()):
            return
        transitions = Transitions.of(rollout).take(slice(MOST_STEPS_READ))
        if (features := self._curiosity.sound_features(transitions)) is not None:
            before, after = (cells.columns(as_arrays(side)) for side in (transitions.obs, transitions.next_obs))
            cells.follow_features(before, after, features)
            explorer.archive.rekey()

    def _say_what_is_new(self, explorer: Explorer) -> None:
        said, self._said = self._said, self._findings(explorer)
        for line in self._said:
            if line not in said:
                log.warning(line)

    def _findings(self, explorer: Explorer) -> list[str]:
        return findings(explorer, self.demonstrations, self._imitates_anyway(explorer))

    def _rng(self, stream: str, update: int) -> np.random.Generator:
        return np.random.default_rng(stream_seed(self._seed, stream, update))


def _help_left(rate: float) -> float:
    """It lasts until nearly every episode succeeds. Then PPO must be free to get the last details right."""
    return 1 - rate**4
