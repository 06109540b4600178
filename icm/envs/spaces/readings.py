"""What is read from an episode besides its present observation: things to recall, and views of its maps.

They have no weights, and join the packed observation. So the store, the critic and the kernels take them as they
take any other input. `xp` is NumPy or torch, and every array has a first axis of rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from icm.envs.spaces.named_squares import NamedSquares
from icm.envs.spaces.tries import WINDOW, Tries

FIRST, LATEST, EVER, EARLIER = range(4)
NO_VALUE = 1e30
RINGS = (1, 2, 3, 5)  # the distances at which a centred map's squares begin, so that far ones are pooled


class Slot(NamedTuple):
    """One number that is kept of a column of [vector, codes, the previous action]."""

    kind: int  # the first value, the latest that was not `blank`, whether it was ever `value`, or an earlier one
    column: int
    value: float = NO_VALUE  # the slot is a flag for this one, or else holds an amount
    blank: float = NO_VALUE
    follows: bool = False  # an EARLIER one holds what the slot before it held a step ago, or else the present
    is_change: bool = False  # the amount is given less the present one
    limit: float = NO_VALUE  # on an amount's size


class CentredMap(NamedTuple):
    """Each plane, and the marker, is a flag for each square: whether its column of [vector, codes] holds a value."""

    marker_columns: np.ndarray  # [height, width]
    marker_value: float
    columns: np.ndarray  # [planes, height, width]
    values: np.ndarray  # [planes]

    @property
    def size(self) -> int:
        return len(self.values) * (2 * len(RINGS) + 1) ** 2 + sum(self.marker_columns.shape)


@dataclass(frozen=True, eq=False)
class Readings:
    slots: tuple[Slot, ...] = ()
    maps: tuple[CentredMap, ...] = ()
    named: tuple[NamedSquares, ...] = ()
    tries: tuple[Tries, ...] = ()  # one at most

    def __bool__(self) -> bool:
        return bool(self.slots or self.maps or self.named or self.tries)

    @property
    def amounts(self) -> int:
        return sum(slot.value == NO_VALUE for slot in self.slots)

    @property
    def flags(self) -> int:
        return len(self.slots) - self.amounts + sum(one.size for one in self.maps + self.named + self.tries)

    def state_size(self, action_size: int) -> int:
        """Of a row: whether the episode has begun, what is kept, and the previous action. Zeros begin an episode."""
        return 1 + self._kept + action_size if self._kept else 0

    def extend(self, xp: ModuleType, frame: dict[str, Any], state: Any) -> tuple[dict[str, Any], Any]:
        """The frame with its readings, and the next state, which still needs `with_action`."""
        present = xp.concatenate([_cast(frame[name], xp.float32) for name in ("vector", "codes") if name in frame], 1)
        more: dict[str, list[Any]] = {"vector": [], "codes": []}
        if self._kept:
            state = self._remember(xp, present, state, more)
        if self.maps or self.named:
            more["codes"] += self.views(xp, present)
        extended = dict(frame)
        for name, blocks in more.items():
            if blocks:
                dtype = frame[name].dtype if name in frame else xp.float32 if name == "vector" else xp.uint8
                given = [frame[name]] if name in frame else []
                extended[name] = xp.concatenate(given + [_cast(block, dtype) for block in blocks], 1)
        return extended, state

    def views(self, xp: ModuleType, present: Any) -> list[Any]:
        """The flags that depend on the present alone."""
        centred = (_centred(xp, *pair, present) for pair in zip(self.maps, self._poolings, strict=True))
        return [*chain.from_iterable(centred), *(one.planes(xp, present) for one in self.named)]

    def with_action(self, xp: ModuleType, state: Any, actions: Any) -> Any:
        return xp.concatenate([state[:, : 1 + self._kept], actions], 1) if self._kept else state

    def state_dict(self) -> dict[str, Any]:
        return {
            "slots": [list(slot) for slot in self.slots],
            "maps": [one._asdict() for one in self.maps],
            "named": [one._asdict() for one in self.named],
            "tries": [one._asdict() for one in self.tries],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Readings":
        kinds: dict[str, Any] = {"maps": CentredMap, "named": NamedSquares, "tries": Tries}
        parts = {name: tuple(kind(**one) for one in state[name]) for name, kind in kinds.items()}
        return cls(tuple(map(Slot._make, state["slots"])), **parts)

    @cached_property
    def _kept(self) -> int:
        return len(self.slots) + 2 * WINDOW * len(self.tries)

    def _remember(self, xp: ModuleType, present: Any, state: Any, more: dict[str, list[Any]]) -> Any:
        """Adds what is recalled to `more`, and returns the next state."""
        end_of_slots, has_begun, previous = 1 + len(self.slots), state[:, :1], state[:, 1 + self._kept :]
        kept = [xp.ones_like(has_begun)]
        if self.slots:
            columns = xp.concatenate([present, previous], 1)
            shown, new = self._recall(xp, columns, has_begun > 0, state[:, 1:end_of_slots])
            amounts, flags = (xp.asarray(places) for places in self._places)
            more["vector"] += [shown[:, amounts]] if len(amounts) else []
            more["codes"] += [shown[:, flags]] if len(flags) else []
            kept.append(new)
        for one in self.tries:
            tried, history = one.read(xp, present, state[:, end_of_slots : 1 + self._kept], (previous + 1) * has_begun)
            more["codes"] += tried
            kept += history
        return xp.concatenate([*kept, previous], 1)

    def _recall(self, xp: ModuleType, present: Any, has_begun: Any, old: Any) -> tuple[Any, Any]:
        column, before, value, blank, limit, is_flag, is_first, is_ever, follows, is_change = map(
            xp.asarray, self._table
        )
        seen = present[:, column]
        now = xp.where(is_flag, _cast(seen == value, xp.float32), xp.minimum(xp.maximum(seen, -limit), limit))
        origin = now * is_change
        takes = (seen != blank) & ~(is_first & has_begun) & ~(is_ever & (now == 0))
        new = xp.where(takes, xp.where(follows, xp.where(has_begun, old[:, before], origin), now), old)
        return new - origin, new

    @cached_property
    def _table(self) -> list[np.ndarray]:
        kind, column, value, blank, follows, is_change, limit = map(np.array, zip(*self.slots, strict=True))
        numbers = [part.astype(np.float32) for part in (value, blank, limit)]
        kinds = value != NO_VALUE, kind == FIRST, kind == EVER, follows, is_change.astype(np.float32)
        return [column, np.arange(len(kind)) - follows, *numbers, *kinds]

    @cached_property
    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        is_amount = np.array([slot.value == NO_VALUE for slot in self.slots])
        return np.flatnonzero(is_amount), np.flatnonzero(~is_amount)

    @cached_property
    def _poolings(self) -> list[list[np.ndarray]]:
        return [[_pooling(side) for side in one.marker_columns.shape] for one in self.maps]


def _cast(values: Any, dtype: Any) -> Any:
    return values.astype(dtype, copy=False) if isinstance(values, np.ndarray) else values.to(dtype)


def _pooling(side: int) -> np.ndarray:
    """[the marker's place, rings from one side to the other, places]."""
    offsets = np.arange(side) - np.arange(side)[:, None]
    rings = np.sign(offsets) * np.searchsorted(RINGS, np.abs(offsets), side="right") + len(RINGS)
    return (rings[:, None] == np.arange(2 * len(RINGS) + 1)[:, None]).astype(np.float32)


def _centred(xp: ModuleType, one: CentredMap, poolings: Sequence[np.ndarray], present: Any) -> list[Any]:
    """Each plane as it lies around the marker, and then the marker's row and column."""
    marker = _cast(present[:, xp.asarray(one.marker_columns)] == one.marker_value, xp.float32)
    planes = _cast(present[:, xp.asarray(one.columns)] == xp.asarray(one.values)[:, None, None], xp.float32)
    row, column = marker.sum(2), marker.sum(1)
    down, across = (
        xp.asarray(table)[line.argmax(1)][:, None] for table, line in zip(poolings, (row, column), strict=True)
    )
    pooled = down @ planes @ across.swapaxes(2, 3)
    return [pooled.reshape(-1, one.size - sum(one.marker_columns.shape)) > 0, row > 0, column > 0]
