"""Stored episodes that scored well: the very best, and the newest that beat the average."""

from bisect import bisect_left, bisect_right
from collections import Counter
from typing import Any

import numpy as np

from icm.config.constants import CONSTANTS
from icm.envs.stepping.routes import Route
from icm.experience.store import Experience, StoredEpisode, episodes_in, episodes_state

KEPT_FOR_GOOD = 32  # one in so many, the very best, does not age


def ranking(objective: str, episode_return: float, success: bool | None) -> tuple[float, float]:
    """What is wanted most, and then what breaks ties."""
    if objective == "success":
        return float(bool(success)), episode_return
    return episode_return, float(bool(success))


def returns_and_successes(objective: str, rankings: np.ndarray) -> np.ndarray:
    """From rows of `ranking`."""
    return rankings.T[::-1] if objective == "success" else rankings.T


def draw_ranks(episodes: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """While there are few episodes, half of the draws fall in the best quarter."""
    return (episodes * rng.random(count) ** (2 if episodes < CONSTANTS.common_episodes else 1)).astype(np.int64)


class BestEpisodes:
    """The best come first. Among equals the shorter is better, and then the newer."""

    def __init__(self, experience: Experience, objective: str, count: int) -> None:
        self.experience, self.objective, self._count = experience, objective, count
        self._episodes: list[StoredEpisode] = []
        self._first_rows: list[int] = []  # of each, since the oldest is looked for after every episode
        self.lowest: float | None = None  # score, of all episodes so far
        self.highest: float | None = None
        self._usual: float | None = None  # of the recent ones

    @property
    def scores_differ(self) -> bool:
        """Until they do, there is nothing to learn from the reward."""
        return self.lowest != self.highest

    def score(self, episode: StoredEpisode) -> float:
        return ranking(self.objective, episode.episode_return, episode.success)[0]

    def add(self, episode: StoredEpisode) -> None:
        score = self.score(episode)
        self.lowest = score if self.lowest is None else min(self.lowest, score)
        self.highest = score if self.highest is None else max(self.highest, score)
        place = bisect_right(self._episodes, self._order(episode), key=self._order)
        self._episodes.insert(place, episode)
        self._first_rows.insert(place, int(episode.rows[0]))
        self._usual = score if self._usual is None else self._usual + 0.01 * (score - self._usual)
        if len(self._episodes) > self._count:
            place = self._least_useful(self._usual)
            del self._episodes[place], self._first_rows[place]

    def leading(self) -> list[StoredEpisode]:
        """While they are few, only those in the upper half of the scores, so that a find is not lost in a crowd."""
        first = self.experience.first
        if min(self._first_rows, default=first) < first:
            self._keep([episode for episode in self._episodes if episode.rows[0] >= first])
        if not self._episodes or self.lowest is None:
            return []
        best, worst = self.score(self._episodes[0]), self.score(self._episodes[-1])
        # Beside a deep penalty, the episodes that merely do nothing would look good too.
        nothing = 0.0 if best > 0 else -np.inf
        middle = (best + max(worst, nothing)) / 2
        count = bisect_right(self._episodes, -middle, key=self._cost)
        if count >= CONSTANTS.common_episodes:
            count = len(self._episodes)
        # Nor may a crowd that settled for a trifle outvote them.
        trifle = CONSTANTS.least_gain * best if best > 0 else nothing
        return self._episodes[: bisect_left(self._episodes, -max(trifle, self.lowest), hi=count, key=self._cost)]

    def part_of_a_route(self, rng: np.random.Generator) -> Route | None:
        """The first steps of one of the leading episodes."""
        if not (episodes := self.leading()):
            return None
        episode = episodes[draw_ranks(len(episodes), 1, rng)[0]]
        rows = episode.rows[: rng.integers(len(episode.rows))]
        if episode.seed is None or not len(rows):
            return None
        return Route(episode.seed, self.experience.steps.take("action", rows))

    def route_to_practise(self, rng: np.random.Generator) -> Route | None:
        """The start of a level that has seldom been played well, or some first steps of the best episode there.

        It can be won, and the policy has most to learn from it.
        """
        episodes = [episode for episode in self.leading() if episode.seed is not None]
        if not episodes:
            return None
        wins, best_of = Counter(one.seed for one in episodes), {one.seed: one for one in reversed(episodes)}
        weights = 1 / np.array(list(wins.values()))
        episode = best_of[list(wins)[rng.choice(len(wins), p=weights / weights.sum())]]
        rows = episode.rows[: rng.integers(len(episode.rows)) * rng.integers(2)]
        assert episode.seed is not None
        return Route(episode.seed, self.experience.steps.take("action", rows))

    def state_dict(self) -> dict[str, Any]:
        return {
            "episodes": episodes_state(self._episodes),
            "lowest": self.lowest,
            "highest": self.highest,
            "usual": self._usual,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._keep(sorted(episodes_in(state["episodes"]), key=self._order))
        self.lowest, self.highest, self._usual = state["lowest"], state["highest"], state["usual"]

    def _keep(self, episodes: list[StoredEpisode]) -> None:
        self._episodes, self._first_rows = episodes, [int(episode.rows[0]) for episode in episodes]

    def _least_useful(self, usual: float) -> int:
        """The worst, unless even that beats the average. Then the oldest, or only the easiest starts would be left."""
        if self.score(self._episodes[-1]) <= usual:
            return -1
        ageless = len(self._episodes) // KEPT_FOR_GOOD
        return self._first_rows.index(min(self._first_rows[ageless:]), ageless)

    def _cost(self, episode: StoredEpisode) -> float:
        """It rises along the list, as bisection needs."""
        return -self.score(episode)

    def _order(self, episode: StoredEpisode) -> tuple[float, ...]:
        first, second = ranking(self.objective, episode.episode_return, episode.success)
        return -first, -second, len(episode.rows), -episode.rows[0]
