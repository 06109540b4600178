"""Keeping the archive up with the experience, and taking walks from its rare cells."""

import logging
import math
from typing import Any

import numpy as np

from icm.config.constants import CONSTANTS
from icm.envs.stepping.routes import Trace
from icm.experience.doubts import StoredDoubt
from icm.experience.store import Experience
from icm.exploration.archive import Archive
from icm.exploration.cells import Cells
from icm.exploration.returning import Returning
from icm.exploration.visits import CellVisits
from icm.rollout.course import Course

MOST_CELLS = 3000  # at first, before counted amounts are widened
MEMORY = 20_000  # steps, over which each side's discoveries are averaged

log = logging.getLogger(__name__)


class Explorer:
    """It has nothing to do until `visits` has found the cells."""

    def __init__(self, visits: CellVisits, experience: Experience, max_bytes: float, doubt: StoredDoubt | None) -> None:
        self._visits, self._experience, self._max_bytes = visits, experience, max_bytes
        self.doubt = doubt
        self._returning: Returning | None = None
        self._discovery = np.zeros((2, 2))  # for the curious policy, and then for walks: recent new cells, and steps
        self.discoveries = 0  # of cells, however many the archive has dropped since
        self.new_starts = 0.0  # the share of recent episodes that began in a cell never met before

    @property
    def returning(self) -> Returning | None:
        if self._returning is None and (cells := self._visits.cells):
            archive = Archive(cells, self._experience, self._max_bytes, self.doubt)
            self._returning, self._visits.on_change = Returning(archive, self._experience.spaces.actions), archive.rekey
        return self._returning

    @property
    def cells(self) -> Cells | None:
        return self._visits.cells

    @property
    def archive(self) -> Archive | None:
        return self.returning.archive if self.returning else None

    def take(self, trace: Trace, first_row: int, by_walk: bool, by_curious: bool) -> None:
        """A trace that has just been stored."""
        if (archive := self.archive) is None:
            return
        cells, rows = archive.cells, archive.cells.rows(trace.obs)
        if by_walk and not trace.replayed and cells.note(rows[:-1], rows[1:]):
            archive.rekey()
        if by_curious and not (trace.replayed or trace.earlier_steps):  # trials would share their seeds
            self.new_starts += 0.05 * ((cells.keys(rows[:1]).item() not in archive.index) - self.new_starts)
        found, steps = archive.add(trace, rows, first_row), len(trace.actions)
        self.discoveries += found
        if by_walk or (by_curious and self._discovery[1, 1]):  # at first everything is new, to whoever goes first
            own = self._discovery[int(by_walk)]
            own *= math.exp(-steps / MEMORY)
            own += found, steps

    def walk(self, course: Course, most_steps: int, rng: np.random.Generator) -> None:
        if (returning := self.returning) is None:
            return
        archive, was_exact = returning.archive, returning.exact
        returning.judge_replay()
        if returning.exact is False and was_exact is not False:
            log.warning("Replay is not exact, so fewer steps go to returning. Does reset(seed=...) fix all chance?")
        if len(archive):
            returning.excursion(course, most_steps, rng)
        if len(archive) > 1000 + 0.1 * course.step and archive.cells.coarsen():
            archive.rekey()
        # Each cell needs a few excursions, which cost more as routes get longer.
        if len(archive) > MOST_CELLS + 0.002 * course.step and archive.cells.lengthen_stay():
            archive.rekey()

    def share_of_steps(self, need: float) -> float:
        """Less where the curious policy finds new cells faster than walks do, or where starts never recur."""
        if not (self.returning and len(self.returning.archive)):
            return 0.0
        by_policy, by_walks = ((self._discovery[:, 0] + 1) / (self._discovery[:, 1] + MEMORY / 10)).tolist()
        yield_ratio = min(by_walks / by_policy, 1) if self._discovery[1, 1] else 1
        most = CONSTANTS.inexact_walk_share if self.returning.exact is False else CONSTANTS.most_walk_share
        return max(most * need * yield_ratio * (1 - self.new_starts), CONSTANTS.least_walk_share)

    def state_dict(self) -> dict[str, Any]:
        returning = self._returning and self._returning.state_dict()
        counts = {"discovery": self._discovery, "new_starts": self.new_starts, "discoveries": self.discoveries}
        return counts | {"returning": returning}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["returning"] and self.returning:
            self.returning.load_state_dict(state["returning"])
        self._discovery, self.new_starts = state["discovery"], state["new_starts"]
        self.discoveries = state["discoveries"]
