"""A policy that takes steps, and how its recent episodes went."""

import math
from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from icm.exploration.cells import Cells
from icm.nets.policy import Policy
from icm.ppo.torch_actor import batch_episode
from icm.rollout.batch_course import BatchCourse
from icm.rollout.collector import Actor
from icm.rollout.course import Course, Decide

CURIOUS, REPLAY, CLONE, DEMONSTRATIONS = "curious", "replay", "clone", "demonstrations"
KEPT_SCORES, FEWEST_RECENT = 400, 8
RECENT_SHARE = 0.1  # of the run so far


def acting_weights(weights: dict[str, Any]) -> dict[str, Any]:
    """Of a policy's, those that choose its likeliest action: all but the value tower and the exploring noise."""
    others = ("critic.", "critic_encoder.", "distribution.")
    return {name: value for name, value in weights.items() if not name.startswith(others)}


class Estimate(NamedTuple):
    """Of a mean score."""

    mean: float
    variance: float  # of one episode
    episodes: int

    @classmethod
    def of(cls, scores: np.ndarray) -> "Estimate":
        return cls(float(scores.mean()), float(scores.var()), len(scores))

    @property
    def error(self) -> float:
        return math.sqrt(self.variance / self.episodes)

    def assured(self, margin: float) -> float:
        """The mean, less so many standard errors."""
        return self.mean - margin * self.error

    def lead_over(self, other: "Estimate", margin: float) -> float:
        """What is left of the difference once so many standard errors are taken off."""
        return self.mean - other.mean - margin * math.hypot(self.error, other.error)


class Scores:
    """Rows of (step, the objective, what breaks its ties)."""

    def __init__(self) -> None:
        self._rows: deque[tuple[float, float, float]] = deque(maxlen=KEPT_SCORES)

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, step: int, ranking: tuple[float, float]) -> None:
        self._rows.append((step, *ranking))

    def table(self) -> np.ndarray:
        return np.array(self._rows, np.float64).reshape(-1, 3)

    def recent(self, step: int) -> np.ndarray:
        """The objective in the last tenth of the run, or in the last few episodes if that has fewer."""
        table = self.table()
        count = max(int((table[:, 0] >= (1 - RECENT_SHARE) * step).sum()), FEWEST_RECENT)
        return table[-count:, 1]

    def load(self, table: np.ndarray) -> None:
        self._rows = deque(map(tuple, table.tolist()), maxlen=KEPT_SCORES)


@dataclass
class Player:
    name: str
    policy: Policy
    actor: Actor
    scores: Scores = field(default_factory=Scores)  # of episodes with sampled actions
    trial_scores: Scores = field(default_factory=Scores)  # of those with the likeliest
    loop_breaker: "Player | None" = None  # the same policy, as it plays when it breaks loops
    breaks_loops: bool = False

    @property
    def entry(self) -> tuple[str, bool]:
        return self.name, self.breaks_loops

    def allow_breaking_loops(self) -> None:
        self.loop_breaker = replace(self, trial_scores=Scores(), breaks_loops=True)

    def tell_repeats_by(self, cells: Cells) -> None:
        """A clock, noise, a count of tries or anything that goes its own way would hide them when it breaks loops."""
        left_out = cells.clock | cells.noise | cells.wandering
        if self.loop_breaker and self.policy.reads_plain_columns:
            reads_all = not (left_out.any() or self.policy.spaces.observations.readings.tries)
            masks = {} if reads_all else cells.columns.spread(~left_out)
            marked = {name: np.flatnonzero(masks.get(name, ())).tolist() for name in ("vector", "codes")}
            self.policy.marked = marked if any(marked.values()) else {}

    def entrants(self, step: int, both: bool) -> list["Player"]:
        """Itself, if its likeliest actions do as well as sampled ones. Otherwise the better way to play, or both."""
        breaker = self.loop_breaker
        if not (breaker and len(self.scores)) or self.policy.action_repeat > 1:
            return [self]
        if not len(self.trial_scores):
            return [self, breaker]
        plain = self.trial_scores.recent(step).mean()
        if plain >= self.scores.recent(step).mean():
            return [self]
        if both:
            return [self, breaker]
        return [self if len(breaker.trial_scores) and breaker.trial_scores.recent(step).mean() <= plain else breaker]

    def recent_scores(self, step: int) -> np.ndarray:
        return np.append(self.scores.recent(step), self.trial_scores.recent(step))

    def estimate(self, step: int) -> Estimate | None:
        """From its recent episodes of both kinds. A few may have missed the spread that its earlier ones showed."""
        scores = self.recent_scores(step)
        if not len(scores):
            return None
        earlier = float(self.scores.table()[:, 1].var()) if len(self.scores) else 0.0
        return Estimate(float(scores.mean()), float(scores.var()) + earlier / len(scores), len(scores))

    def decider(self, course: Course, rng: np.random.Generator | None = None) -> Decide:
        """For one episode in each of its copies. Without `rng`, it takes the likeliest actions."""
        if isinstance(course, BatchCourse):
            return batch_episode(self.policy, course.copies, rng, self.breaks_loops)
        return self.actor.episode(rng, self.breaks_loops)

    def act_like(self, other: Policy) -> None:
        self.policy.load_state_dict(self.policy.state_dict() | acting_weights(other.state_dict()))

    def state_dict(self) -> dict[str, Any]:
        return {name: scores.table() for name, scores in self._tables().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, scores in self._tables().items():
            if name in state:  # breaking loops may have been allowed since
                scores.load(state[name])

    def _tables(self) -> dict[str, Scores]:
        breaking = {"loop_breaking_scores": self.loop_breaker.trial_scores} if self.loop_breaker else {}
        return {"scores": self.scores, "trial_scores": self.trial_scores} | breaking
