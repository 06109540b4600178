"""Finding out whether the deterministic policy succeeds often enough for the run to end."""

import logging
import math
from typing import Any

from icm.rollout.collector import Actor, Collector
from icm.rollout.course import Course
from icm.rollout.updates import Update

EPISODES = 100
MOST_STEPS = 30_000  # of an episode that may never end, unless training has had one half as long
SHARE_OF_STEPS = 0.1  # that trials may take

log = logging.getLogger(__name__)


class SolvedTrials:
    """They are played in the training environment, and their steps count."""

    def __init__(self, target: float, collector: Collector, actor: Actor) -> None:
        self._target, self._collector, self._actor = target, collector, actor
        # One standard error above the target, or sooner or later a lucky trial would end the run.
        self._allowed_failures = int(EPISODES * (1 - target) - math.sqrt(EPISODES * target * (1 - target)) + 1e-9)
        self._spent, self._longest_episode, self._warned = 0, 0, False
        self.solved = False

    def after(self, update: Update) -> dict[str, float]:
        """Returns figures to log, if it was time for a trial."""
        outcomes = [episode.success for episode in update.episodes]
        if outcomes and update.success_rate is None and not self._warned:
            log.warning('No success is defined, so stop.success_rate needs info["is_success"] or env.success_return.')
            self._warned = True
        self._longest_episode = max([self._longest_episode, *(episode.length for episode in update.episodes)])
        sampled = sum(map(bool, outcomes)) / len(outcomes) if outcomes else 0.0
        promising = update.metrics.get("judge/success_rate", sampled) >= self._target / 2
        if not promising or self._spent > SHARE_OF_STEPS * update.step or update.step >= update.total_steps:
            return {}
        with self._collector.between_rollouts() as course:
            successes, played = self._play(course)
        self._spent += course.steps
        return {"stop/deterministic_success": successes / played}

    def state_dict(self) -> dict[str, Any]:
        return {"spent": self._spent, "longest_episode": self._longest_episode}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._spent, self._longest_episode = state["spent"], state["longest_episode"]

    def _play(self, course: Course) -> tuple[int, int]:
        """It ends as soon as the answer is plain."""
        failures = 0
        for played in range(1, EPISODES + 1):
            failures += not course.play(self._actor.episode(), max(MOST_STEPS, 2 * self._longest_episode))[0].success
            expected = played * self._allowed_failures / EPISODES
            if failures > min(max(self._allowed_failures, 0), expected + 2 * math.sqrt(expected) + 1):
                break
            if played == EPISODES or (not failures and self._target**played < 0.02):
                self.solved = True
                break
        return played - failures, played
