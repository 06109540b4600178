"""A policy that clones the best episodes. It carries one find through a corridor too long for values to cross soon.

It may as well be copying luck. So it has weights of its own, and gets only as far as its results take it.
"""

from typing import Any

import numpy as np

from icm.experience.store import Experience, StoredEpisode, rows_in, rows_state
from icm.exploration.visits import CellVisits
from icm.learners.cloning import Cloning
from icm.learners.lessons import direct_rows
from icm.learners.players import Player


class CloneLearner:
    def __init__(self, player: Player, cloning: Cloning, experience: Experience, visits: CellVisits) -> None:
        self.player, self._cloning, self._experience, self._visits = player, cloning, experience, visits
        self._direct_rows: dict[int, np.ndarray] = {}  # of each leading episode, by its last row

    @property
    def is_ready(self) -> bool:
        return self._cloning.optimizer.steps > 0

    def fall_back_on(self, curious: Player, step: int) -> None:
        """Undo all cloning so far, unless it does as well as the curious policy, and begin again from that."""
        own, theirs = self.player.scores.recent(step), curious.scores.recent(step)
        if not self.is_ready or (len(own) and len(theirs) and own.mean() < theirs.mean()):
            self.player.act_like(curious.policy)

    def learn(self, episodes: list[StoredEpisode], effort: float, rng: np.random.Generator) -> dict[str, float]:
        if not episodes:
            return {}
        loss = self._cloning.learn_episodes(self._lessons(episodes), effort, self._visits.cells, rng)
        return {"exploration/imitation_loss": loss}

    def state_dict(self) -> dict[str, Any]:
        parts = {name: part.state_dict() for name, part in self._parts().items()}
        return parts | {"lessons": rows_state(list(self._direct_rows.values()))}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self._direct_rows = {int(rows[-1]): rows for rows in rows_in(state["lessons"])}

    def _lessons(self, episodes: list[StoredEpisode]) -> list[np.ndarray]:
        cells, known = self._visits.cells, self._direct_rows
        remembers = self.player.policy.memory or self._experience.spaces.observations.readings.slots
        if cells is None or remembers:  # it may have learned something on the way round
            return [episode.rows for episode in episodes]
        self._direct_rows = {}
        for episode in episodes:
            last = int(episode.rows[-1])
            self._direct_rows[last] = known[last] if last in known else direct_rows(episode, self._experience, cells)
        return list(self._direct_rows.values())

    def _parts(self) -> dict[str, Any]:
        return {"player": self.player, "policy": self.player.policy, "cloning": self._cloning}
