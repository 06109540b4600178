"""MiniGrid's partial view, worked out several times faster.

MiniGrid copies and rotates a grid of objects up to four times a step, which is nine tenths of its cost. This reads
the same cells in place. A view is reused while it holds the very same objects, in the same condition. Only in
MiniGrid's own levels are walls trusted never to change.
"""

from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from typing import Any

import gymnasium as gym
import numpy as np

from icm.envs.families.minigrid import is_minigrid

FORWARD = ((1, 0), (0, 1), (-1, 0), (0, -1))
EMPTY = (1, 0, 0)
MAX_KNOWN_VIEWS = 4096


@lru_cache(maxsize=2**14)
def _cells_in_view(width: int, height: int, size: int, x: int, y: int, facing: int) -> Callable[[list], tuple]:
    """Picks the view from a level's cells: nearest row first, left to right. Index -1 is beyond the edge."""
    (dx, dy), half = FORWARD[facing], size // 2
    spots = [
        (x + ahead * dx - side * dy, y + ahead * dy + side * dx)
        for ahead in range(size)
        for side in range(-half, half + 1)
    ]
    return itemgetter(*(j * width + i if 0 <= i < width and 0 <= j < height else -1 for i, j in spots))


@lru_cache(maxsize=2**14)
def _shine(lit: int, clear: int, size: int) -> tuple[tuple[int, ...], int]:
    """The columns seen in a row, and the next row's `lit`. Bit i stands for column i.

    A cell that is lit and clear lights the two beside it, and the three ahead of it.
    """
    while True:
        passing = lit & clear
        reached = (passing | passing << 1 | passing >> 1) & (2**size - 1)
        if reached | lit == lit:
            return tuple(column for column in range(size) if lit >> column & 1), reached
        lit |= reached


def _look(cells: tuple, size: int, through_walls: bool) -> tuple[bytearray, list[Any]]:
    """The image, and the objects seen in it."""
    image, objects, lit = bytearray(3 * size * size), [], 1 << size // 2
    for ahead in range(size):
        row, clear = cells[ahead * size : (ahead + 1) * size], 2**size - 1
        for column, cell in enumerate(() if through_walls else row):
            if cell is not None and not cell.see_behind():
                clear -= 1 << column
        seen, lit = _shine(lit, clear, size)
        for column in seen:
            cell, at = row[column], 3 * (column * size + size - 1 - ahead)
            if cell is None:
                image[at] = EMPTY[0]
            else:
                image[at], image[at + 1], image[at + 2] = cell.encode()
                objects.append(cell)
        if not lit:
            break
    return image, objects


def _conditions(objects: list[Any]) -> list[tuple]:
    return [(thing.encode(), thing.see_behind()) for thing in objects]


class QuickView:
    """Stands in for a level's `gen_obs`."""

    def __init__(self, level: Any) -> None:
        from minigrid.core.world_object import Wall

        self._level, self._beyond = level, [Wall()]
        self._unchanging = Wall if type(level).__module__.startswith("minigrid.") else None
        self._known: dict[tuple, tuple[bytearray, list[Any], list[tuple]]] = {}
        self._through_walls = level.see_through_walls  # in the known views

    def __call__(self) -> dict[str, Any]:
        level = self._level
        grid, size, (x, y) = level.grid, level.agent_view_size, level.agent_pos
        cells = _cells_in_view(grid.width, grid.height, size, int(x), int(y), level.agent_dir)(grid.grid + self._beyond)
        outdated = level.step_count == 0 or level.see_through_walls != self._through_walls
        if outdated or len(self._known) > MAX_KNOWN_VIEWS:
            self._known.clear()
            self._through_walls = level.see_through_walls
        try:
            known = self._known.get(cells)
        except TypeError:  # the level holds an object that cannot be hashed
            return type(level).gen_obs(level)
        if known is None or _conditions(known[1]) != known[2]:
            image, objects = _look(cells, size, level.see_through_walls)
            changeable = [thing for thing in objects if type(thing) is not self._unchanging]
            known = self._known[cells] = image, changeable, _conditions(changeable)
        image, own = known[0].copy(), 3 * (size // 2 * size + size - 1)
        image[own : own + 3] = level.carrying.encode() if level.carrying else EMPTY
        view = np.ndarray((size, size, 3), np.uint8, image)
        return {"image": view, "direction": level.agent_dir, "mission": level.mission}


def quicken_view(env: gym.Env) -> None:
    """Anything that is not MiniGrid, or has its own way of seeing, is left as it is."""
    if not is_minigrid(env):
        return
    from minigrid.minigrid_env import MiniGridEnv

    level: Any = env.unwrapped
    seeing = ("gen_obs", "gen_obs_grid", "get_view_exts")
    unchanged = all(getattr(getattr(level, name), "__func__", None) is getattr(MiniGridEnv, name) for name in seeing)
    if unchanged:
        level.gen_obs = QuickView(level)
