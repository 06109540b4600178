"""Tasks with one more action, a switch. With `noise`, a part of the observation is drawn afresh while that is on."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from benchmarks.tasks.tuning import Forklift, Info, Reset, Step

CELLAR = """\
#############
#S..#...#..K#
###.#.#.#.###
#...#.#...#.#
#.###.#####.#
#.....#.....#
#.#####.###.#
#...D...#G..#
#############""".splitlines()
MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))


class Radio(gym.Env):
    """Fetch the key (K), and go through the door (D) to the goal. The noise is four categories, which stay when off."""

    def __init__(self, noise: bool = True) -> None:
        self.noise, self.action_space = noise, spaces.Discrete(len(MOVES) + 1)
        self.observation_space: spaces.Space = spaces.MultiDiscrete([len(CELLAR), len(CELLAR[0]), 2, 8, 8, 8, 8])

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self.place, self.has_key, self.is_on, self.steps = (1, 1), False, False, 0
        self.station = np.zeros(4, np.int64)
        return self._obs(), {}

    def step(self, action: int) -> Step:
        self.steps += 1
        if action == len(MOVES):
            self.is_on = self.noise and not self.is_on
        else:
            row, column = (at + by for at, by in zip(self.place, MOVES[action], strict=True))
            if CELLAR[row][column] not in ("#" if self.has_key else "#D"):
                self.place = row, column
        square = CELLAR[self.place[0]][self.place[1]]
        self.has_key |= square == "K"
        return self._obs(), float(square == "G"), square == "G", self.steps >= 200, {"is_success": square == "G"}

    def _obs(self) -> np.ndarray:
        if self.is_on:
            self.station = self.np_random.integers(8, size=4)
        return np.array([*self.place, self.has_key, *self.station])


class Television(Radio):
    """The same cellar as a picture. The noise is a patch of pixels below the map, which is black when off."""

    def __init__(self, noise: bool = True) -> None:
        super().__init__(noise)
        self.observation_space = spaces.Box(0, 255, (39, 39, 3), np.uint8)
        self._walls = 80 * (np.array([list(row) for row in CELLAR]) == "#")

    def _obs(self) -> np.ndarray:
        squares = np.zeros((13, 13, 3), np.uint8)
        squares[: len(CELLAR)] = self._walls[..., None]
        squares[1, 11, 1] = 0 if self.has_key else 255
        squares[self.place] = 255, 0, 0
        picture = squares.repeat(3, 0).repeat(3, 1)
        if self.is_on:
            picture[-12:, :12] = self.np_random.integers(256, size=(12, 12, 3))
        return picture


class Scanner(Forklift):
    """The noise is six floats, which are 0 when off."""

    def __init__(self, noise: bool = True) -> None:
        super().__init__()
        self.noise, self.action_space = noise, spaces.Discrete(6)
        self.observation_space = spaces.Box(-np.inf, np.inf, (10,), np.float32)

    def reset(self, **arguments: Any) -> Reset:
        self.is_on = False
        return super().reset(**arguments)

    def step(self, action: int) -> Step:
        if action < 5:
            return super().step(action)
        self.steps, self.is_on = self.steps + 1, self.noise and not self.is_on
        return self._obs(), 0.0, False, self.steps >= 300, {"is_success": False}

    def _obs(self) -> np.ndarray:
        return np.append(super()._obs(), self.np_random.normal(size=6) if self.is_on else np.zeros(6)).astype("f")


TASKS = Radio, Scanner, Television
