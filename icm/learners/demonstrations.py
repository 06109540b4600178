"""Episodes that the user gave. They lie in the store like any others, and the curious policy clones them at first."""

import logging
from statistics import median
from typing import Any

import numpy as np

from icm.experience.store import Experience, StoredEpisode, episodes_in, episodes_state
from icm.learners.cloning import Cloning
from icm.rollout.rollout import Rollout
from icm.system.seeding import stream_seed

FADE = 0.98  # each update, so that episodes which the policy can never match do not hold it for ever
LEAST_WEIGHT = 0.01
RECENT = 30  # of the policy's episodes

log = logging.getLogger(__name__)


class Demonstrations:
    def __init__(self, cloning: Cloning, experience: Experience, seed: int) -> None:
        self._cloning, self._experience, self._seed = cloning, experience, seed
        self.episodes: list[StoredEpisode] = []  # the best first
        self._updates = 0
        self._random_return: float | None = None
        self._returns: list[float] = []  # the curious policy's last

    def learn(self, rollout: Rollout, update: int) -> dict[str, float]:
        """Less as the policy catches up: an episode has, if it is half-way to theirs from the return of random play."""
        self._returns = [*self._returns, *(ending.episode_return for ending in rollout.endings.values())][-RECENT:]
        if self._random_return is None:
            if not self._returns:
                return {}
            self._random_return = median(self._returns)
            self._keep_those_above(self._random_return)
        self.episodes = [episode for episode in self.episodes if episode.rows[0] >= self._experience.first]
        if not self.episodes:
            return {}
        half_way = (self._random_return + median(episode.episode_return for episode in self.episodes)) / 2
        weight = FADE**self._updates * (1 - sum(own >= half_way for own in self._returns) / RECENT)
        self._updates += 1
        if weight < LEAST_WEIGHT:
            self.episodes = []
            return {}
        rng = np.random.default_rng(stream_seed(self._seed, "demonstrations", update))
        loss = self._cloning.learn_episodes([episode.rows for episode in self.episodes], weight**2, None, rng)
        return {"exploration/demonstration_loss": loss, "exploration/demonstration_weight": weight}

    def state_dict(self) -> dict[str, Any]:
        counts = {"updates": self._updates, "returns": self._returns, "random_return": self._random_return}
        return counts | {"episodes": episodes_state(self.episodes), "cloning": self._cloning.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.episodes = episodes_in(state["episodes"])
        self._updates, self._returns, self._random_return = state["updates"], state["returns"], state["random_return"]
        self._cloning.load_state_dict(state["cloning"])

    def _keep_those_above(self, random_return: float) -> None:
        given = len(self.episodes)
        self.episodes = [episode for episode in self.episodes if episode.episode_return > random_return]
        if left_out := given - len(self.episodes):
            log.warning(
                "%d of the %d demonstration(s) do no better than random play, and are not cloned.", left_out, given
            )
