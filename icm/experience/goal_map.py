"""A map of where steps have led, which says in what direction the shortest known way to a goal sets out."""

from typing import Any

import numpy as np

MOST_AXES, MOST_SQUARES = 3, 1024
FURTHEST = 2**18  # squares from the origin, so that a key has room for every axis
LOOK_AHEAD = 2  # squares, towards which a heading points


class GoalMap:
    """Squares of space, linked where a step has led from one to the other. Places and goals are [rows, axes]."""

    def __init__(self, axes: int) -> None:
        self.width = 0.0  # of a square: a typical step, once there is one. It doubles whenever there are too many
        self._links = np.zeros((0, 2, axes), np.int64)  # both ways, and from each square to itself

    def add(self, before: np.ndarray, after: np.ndarray) -> None:
        steps = _gaps(before, after)
        if not self.width and steps.any():
            self.width = float(steps[steps > 0].mean())
        if not self.width:
            return
        ends, links = np.stack([before, after], 1), self._links
        while float(np.abs(ends).max()) >= FURTHEST * self.width:
            links, self.width = links // 2, 2 * self.width
        new = np.unique(self._squares(ends), axis=0)
        links = np.concatenate([links, *(new[:, order] for order in ([0, 1], [1, 0], [0, 0], [1, 1]))])
        links = np.unique(links, axis=0)
        while (links[:, 0] == links[:, 1]).all(1).sum() > MOST_SQUARES:
            links, self.width = np.unique(links // 2, axis=0), 2 * self.width
        self._take(links)

    def headings(self, places: np.ndarray, goals: np.ndarray, goal_of: np.ndarray) -> np.ndarray:
        """From each added place, a unit vector along the shortest way to its goal, or zeros if none is known."""
        ways, targets = self._ways_to(goals)
        target, square, rows = targets[goal_of], self._numbers(places), np.arange(len(places))
        for _ in range(LOOK_AHEAD):
            around = self._neighbours[square]
            square = around[rows, ways[around, target[:, None]].argmin(1)]
        left = ways[square, target][:, None]
        towards = np.where(left == 0, goals[goal_of], self._centres[square]) - places
        return np.isfinite(left) * towards / np.maximum(_gaps(towards, 0), 1e-6 * self.width)[:, None]

    def state_dict(self) -> dict[str, Any]:
        return {"width": self.width, "links": self._links}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.width = state["width"]
        if self.width:
            self._take(state["links"])

    def _take(self, links: np.ndarray) -> None:
        squares = links[(links[:, 0] == links[:, 1]).all(1), 0]
        self._links, self._centres, self._keys = links, (squares + 0.5) * self.width, _keys(squares - squares[0])
        self._neighbours = _neighbours(np.searchsorted(self._keys, _keys(links - squares[0])))

    def _squares(self, places: np.ndarray) -> np.ndarray:
        return np.floor(places.astype(np.float64) / self.width).astype(np.int64)

    def _numbers(self, places: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._keys, _keys(self._squares(places) - self._links[0, 0]))

    def _ways_to(self, goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[squares, targets], and each goal's target: the nearest square, since the goal may be off the map."""
        distinct, goal_of = np.unique(goals, axis=0, return_inverse=True)
        nearest = np.array([_gaps(goal, self._centres).argmin() for goal in distinct])
        targets, target_of = np.unique(nearest, return_inverse=True)
        lengths = _gaps(self._centres[:, None], self._centres[self._neighbours])
        return _shortest_ways(self._neighbours, lengths, targets), target_of[goal_of.ravel()]


def _keys(squares: np.ndarray) -> np.ndarray:
    """One number for each square, in the order that sorts them."""
    return squares @ 2 ** (20 * np.arange(squares.shape[-1])[::-1])


def _gaps(first: np.ndarray, second: np.ndarray | float) -> np.ndarray:
    return np.linalg.norm(np.subtract(first, second, dtype=np.float64), axis=-1)


def _neighbours(links: np.ndarray) -> np.ndarray:
    """[squares, most links], filled up with the square itself. The links are sorted by where they begin."""
    counts = np.bincount(links[:, 0])
    table = np.repeat(np.arange(len(counts))[:, None], counts.max(), 1)
    table[links[:, 0], np.arange(len(links)) - (counts.cumsum() - counts)[links[:, 0]]] = links[:, 1]
    return table


def _shortest_ways(neighbours: np.ndarray, lengths: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """[squares, targets], by Bellman and Ford."""
    ways = np.full((len(neighbours), len(targets)), np.inf, np.float32)
    ways[targets, np.arange(len(targets))] = 0
    while True:
        known = ways.copy()
        for column, length in zip(neighbours.T, lengths.T.astype(np.float32), strict=True):
            np.minimum(ways, ways[column] + length[:, None], out=ways)
        if np.array_equal(ways, known):
            return ways
