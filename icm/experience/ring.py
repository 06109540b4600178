"""Rows that are only ever appended. Each keeps its number for good, and the oldest make room for the newest."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from icm.system.resources import untouched_zeros

Columns = Mapping[str, tuple[tuple[int, ...], Any]]  # the shape and type of each, in one row


class Piece(NamedTuple):
    """Consecutive rows."""

    first: int
    columns: dict[str, np.ndarray]

    @property
    def end(self) -> int:
        return self.first + len(next(iter(self.columns.values())))


def row_bytes(columns: Columns) -> int:
    return sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in columns.values())


class Ring:
    """It holds the rows from `first` up to `end`. Row n lies at place n % capacity."""

    def __init__(self, columns: Columns, capacity: int) -> None:
        self.capacity = capacity
        self.columns = {name: untouched_zeros((capacity, *shape), dtype) for name, (shape, dtype) in columns.items()}
        self.first = self.end = 0

    @property
    def room(self) -> int:
        """The rows that it takes before it writes over any."""
        return self.capacity - (self.end - self.first)

    def append(self, rows: Mapping[str, Any], count: int) -> None:
        """A value that is no array stands for every row."""
        self.end += count
        self.first = max(self.first, self.end - self.capacity)
        for name, values in rows.items():
            self.write(name, self.end - count, count, values)

    def write(self, name: str, first: int, count: int, values: Any) -> None:
        column, place = self.columns[name], first % self.capacity
        if place + count <= self.capacity:
            column[place : place + count] = values
            return
        held = slice(-self.capacity, None)
        column[np.arange(first, first + count)[held] % self.capacity] = values[held] if np.ndim(values) else values

    def take(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self.columns[name][rows % self.capacity]

    def since(self, first: int) -> Piece:
        """A copy of the rows from there on, as far as they are held."""
        first = max(first, self.first)
        return Piece(first, {name: self.take(name, np.arange(first, self.end)) for name in self.columns})

    def refill(self, first: int, end: int, pieces: Iterable[Piece]) -> None:
        """With saved rows, the oldest first. What lies before a gap counts as forgotten."""
        self.first = self.end = first
        for piece in pieces:
            if piece.first > self.end:
                self.first = piece.first
            self.end = piece.first
            self.append(piece.columns, piece.end - piece.first)
        if self.end < end:
            self.first = self.end = end
