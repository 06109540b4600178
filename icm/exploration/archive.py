"""Every cell that has been reached, with the shortest known route to it (Go-Explore; Ecoffet et al., 2021)."""

from array import array
from typing import Any

import numpy as np

from icm.envs.stepping.routes import Route, Trace
from icm.experience.doubts import StoredDoubt
from icm.experience.store import NO_ROUTE, Experience
from icm.exploration.cells import Cells

UNREACHED = 2**40  # the length of a route that did not lead to its cell, so that any other replaces it
CANDIDATES = 8  # for each cell that is picked, among which doubt decides
_FIELDS = ("keys", "states", "ends", "lengths", "visits", "tried")


class Archive:
    """A view of the store. Each cell names the step that leads to it, and that step's parents are its route."""

    def __init__(
        self, cells: Cells, experience: Experience, max_bytes: float, doubt: StoredDoubt | None = None
    ) -> None:
        self.cells, self._experience, self._max_bytes = cells, experience, max_bytes
        self.doubt = doubt
        self.splices = True  # whether routes may be joined where they meet the very same observation
        self.clear()

    def clear(self) -> None:
        # An entry for each cell. `tried` has a bit for each action that a walk has taken there.
        self.keys, self.states, self.ends, self.lengths, self.visits, self.tried = (array("q") for _ in _FIELDS)
        self._rows = array("f")
        self.index: dict[int, int] = {}
        self._queue: list[int] = []  # of keys

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def nbytes(self) -> int:
        """With about 100 for each entry of `index`."""
        return 150 * len(self) + 4 * len(self._rows)

    def add(self, trace: Trace, rows: np.ndarray, first_row: int) -> int:
        """Returns the number of new cells. A cell is visited at most once a trace, and not by a replay.

        The trace has just been stored, from `first_row` on. Where a shorter way is known, its rows get other parents.
        """
        end, length = self._experience.parent_of(first_row), trace.earlier_steps
        if end == NO_ROUTE or first_row < self._experience.steps.first:
            return 0
        count = len(rows) - bool(trace.ending)  # there is no going on from an ending
        keys, states = self.cells.keys(rows[:count]).tolist(), self.cells.states(rows[:count], timeless=True).tolist()
        index, lengths, before = self.index, self.lengths, len(self)
        parents: list[int] = []
        visited = set(keys[:1] if length else ())
        passed: dict[int, tuple[int, int]] = {}
        for step, (key, state) in enumerate(zip(keys, states, strict=True)):
            if step:
                end, length = first_row + step - 1, length + 1
            cell = index.get(key)
            if self.splices:
                end, length = passed.get(state, (end, length))
                if cell is not None and lengths[cell] < length and self.states[cell] == state:
                    end, length = self.ends[cell], lengths[cell]
                passed[state] = end, length
            parents.append(end)
            if cell is None:
                index[key] = len(self)
                for field, value in zip(self._fields(), (key, state, end, length, 1, 0), strict=True):
                    field.append(value)
                self._rows.frombytes(rows[step].tobytes())
            elif length < lengths[cell]:
                self.states[cell], self.ends[cell], lengths[cell] = state, end, length
                self._table()[cell] = rows[step]
            else:
                self.visits[cell] += not (trace.replayed or key in visited)
                if length == lengths[cell] and state == self.states[cell]:
                    self.ends[cell] = end  # newer rows stay in the store for longer
            visited.add(key)
        self._experience.steps.write("parent", first_row, count, np.array(parents))
        found = len(self) - before
        while self.nbytes > self._max_bytes and len(self):
            self._shrink()
        return found

    def pick(self, rng: np.random.Generator) -> int:
        """A cell that is seldom visited, that holds a value which is rare in its column, and that leaves doubt."""
        while not self._queue or self._queue[-1] not in self.index:  # it may have been dropped since
            self._queue = self._queue[:-1] or [self.keys[cell] for cell in self._draw(rng)]
        cell = self.index[self._queue.pop()]
        self.visits[cell] += 1
        return cell

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        visits = np.array(self.visits, np.float64)
        weights = visits**-2 / _rarest_values(self.cells.bins(self._table()), visits)
        # The weights cost more to work out as the archive grows, but a long queue keeps new cells waiting.
        batch = 2 + min(len(self._rows) // 4000, len(self) // 40)
        cells = rng.choice(len(self), CANDIDATES * batch if self.doubt else batch, p=weights / weights.sum())
        return cells[self.doubt.favour(np.array(self.ends)[cells] + 1, batch, rng)] if self.doubt else cells

    def route_to(self, cell: int) -> Route | None:
        """None if the store no longer holds it."""
        return self._experience.route_through(self.ends[cell])

    def longest_routes(self) -> int:
        """The steps to the farthest cells, all but a twentieth being nearer, and one step on."""
        lengths = np.array(self.lengths)
        return 1 + int(np.quantile(lengths[lengths < UNREACHED], 0.95)) if (lengths < UNREACHED).any() else 0

    def rekey(self) -> None:
        """After the cells have changed. Of those that have become one, the nearest stays, with all of their visits."""
        if not len(self):
            return
        self._rows = array("f", self.cells.extended(self._table()[:, : self.cells.columns.size]).tobytes())
        nearest_first = np.argsort(self.lengths, kind="stable")
        keys = self.cells.keys(self._table())
        _, firsts, merged = np.unique(keys[nearest_first], return_index=True, return_inverse=True)
        visits = np.bincount(merged, np.array(self.visits)[nearest_first]).astype(np.int64)
        kept, state = nearest_first[firsts], self.state_dict()
        states = self.cells.states(self._table(), timeless=True)
        state |= {"keys": keys, "states": states, "tried": np.zeros(len(self), np.int64)}
        self.load_state_dict(_only(state, kept) | {"visits": visits, "queue": []})

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {name: np.array(field) for name, field in zip(_FIELDS, self._fields(), strict=True)}
        return state | {"rows": self._table().copy(), "splices": self.splices, "queue": list(self._queue)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.clear()
        for store, name in zip((*self._fields(), self._rows), (*_FIELDS, "rows"), strict=True):
            store.frombytes(state[name].tobytes())
        self.index = {key: cell for cell, key in enumerate(self.keys)}
        self.splices, self._queue = state["splices"], list(state["queue"])

    def _fields(self) -> list[array]:
        return [getattr(self, name) for name in _FIELDS]

    def _table(self) -> np.ndarray:
        """[cells, columns]: an observation in each cell. The archive cannot grow while this view is held."""
        return np.frombuffer(self._rows, np.float32).reshape(len(self), -1 if len(self) else 0)

    def _shrink(self) -> None:
        """Drop the most visited quarter of the cells."""
        kept = np.sort(np.argsort(self.visits, kind="stable")[: 3 * len(self) // 4])
        self.load_state_dict(_only(self.state_dict(), kept))


def _only(state: dict[str, Any], cells: np.ndarray) -> dict[str, Any]:
    return state | {name: state[name][cells] for name in (*_FIELDS, "rows")}


def _rarest_values(bins: np.ndarray, visits: np.ndarray) -> np.ndarray:
    """For each cell, the fewest visits that any one of its values has had, over all cells."""
    bins = bins[:, np.ptp(bins, axis=0) > 0]
    if not bins.size:
        return np.ones(len(visits))
    slots = bins % 256 + 256 * np.arange(bins.shape[1])
    return np.bincount(slots.ravel(), np.repeat(visits, slots.shape[1]))[slots].min(1)
