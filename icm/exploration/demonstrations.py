"""Other people's episodes: the policy imitates them and starts along them, until it has caught up."""

import logging
import math
from collections import deque
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np

from icm.envs.stepping.routes import Route, Trace
from icm.exploration.successes import RECENT, Kept, route_of
from icm.rollout.course import Course
from icm.rollout.rollout import Rollout

FADE = 0.98  # each update, so that episodes which the policy can never match do not hold it for ever
LEAST_WEIGHT = 0.01
STARTS_SHARE = 0.5
MOST_REPLAYED = 16

log = logging.getLogger(__name__)


class Demonstrations:
    def __init__(self, episodes: list[Kept]) -> None:
        self.episodes = episodes
        self.weight = 1.0
        self._updates = 0
        self._returns: deque[float] = deque(maxlen=RECENT)  # of the policy's whole episodes
        self._untried = [index for index, kept in enumerate(episodes) if kept["seed"] is not None][:MOST_REPLAYED]
        self._replayable: list[int] = []

    def note(self, rollout: Rollout, usual_return: float) -> None:
        """An episode has caught up if it is half-way to them from `usual_return`, that of random play."""
        self._returns.extend(ending.episode_return for ending in rollout.endings.values() if ending.whole)
        if not self._updates and self.episodes:
            self._keep_those_above(usual_return)
        if not self.episodes:
            return
        theirs = median(kept["return"] for kept in self.episodes)
        caught_up = sum(own >= (usual_return + theirs) / 2 for own in self._returns) / RECENT
        self.weight, self._updates = FADE**self._updates * (1 - caught_up), self._updates + 1
        if FADE**self._updates < LEAST_WEIGHT or caught_up == 1:
            self.episodes, self._untried, self._replayable, self.weight = [], [], [], 0.0

    def _keep_those_above(self, usual_return: float) -> None:
        """The best come first, so those that stay keep their places."""
        given, self.episodes = len(self.episodes), [kept for kept in self.episodes if kept["return"] > usual_return]
        self._untried = [index for index in self._untried if index < len(self.episodes)]
        self.weight = float(bool(self.episodes))
        if left_out := given - len(self.episodes):
            log.warning(
                "%d of the %d demonstration(s) do no better than random play, and are left out.", left_out, given
            )

    def replay_one(self, course: Course, take: Callable[[Trace], Any]) -> None:
        """Try the next of them from its seed. `take` gets what came of it, which is as real as any episode."""
        if not self._untried or len(self.episodes[self._untried[0]]["route"]) >= course.steps_left:
            return
        index = self._untried.pop(0)
        kept = self.episodes[index]
        trace = course.follow(route_of(kept))
        take(trace)
        if _went_alike(trace, kept):
            self._replayable.append(index)
        elif not self._replayable and index >= 2:  # nor will the rest be
            self._untried = []

    @property
    def can_replay(self) -> bool | None:
        """None until that is known."""
        if self._replayable:
            return True
        return None if self._untried or not self.episodes else False

    def route(self, rng: np.random.Generator) -> Route | None:
        if not self._replayable or rng.random() >= STARTS_SHARE * self.weight:
            return None
        seed, actions = route_of(self.episodes[self._replayable[rng.integers(len(self._replayable))]])
        return Route(seed, actions[: rng.integers(1, len(actions))]) if len(actions) > 1 else None

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _PLAIN} | {"returns": list(self._returns)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in _PLAIN:
            setattr(self, name, state[name])
        self._returns.extend(state["returns"])


def _went_alike(trace: Trace, kept: Kept) -> bool:
    """By its length and its return, which noise in the observations leaves alone."""
    return len(trace.actions) == len(kept["route"]) and math.isclose(trace.rewards.sum(), kept["return"], rel_tol=1e-3)


_PLAIN = ("episodes", "weight", "_updates", "_untried", "_replayable")
