"""DeepSea (Osband et al., 2019): a task that random exploration solves once in 2**N episodes."""

from typing import Any

import gymnasium as gym
import numpy as np


class DeepSea(gym.Env):
    """Sink through an N x N grid, a row per step, moving left or right.

    Which action moves right is shuffled in each cell, once and for all, by `layout_seed`. Moving right costs
    0.01 / N. Moving right from the far corner, after doing so all the way down, pays 1: the best return is
    0.99, and the second best is to do nothing for 0.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012

    def __init__(self, size: int = 14, layout_seed: int = 0, render_mode: str | None = None) -> None:
        if not isinstance(size, int) or not 1 <= size <= 200:
            raise ValueError(f"size must be a whole number between 1 and 200, not {size!r}")
        self.size, self.render_mode = size, render_mode
        self.observation_space = gym.spaces.MultiBinary((size, size))
        self.action_space = gym.spaces.Discrete(2)
        self.right_action = np.random.default_rng(layout_seed).integers(2, size=(size, size))
        self.row = self.column = 0

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.row = self.column = 0
        return self._grid(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        right = bool(action == self.right_action[self.row, self.column])
        found = right and self.column == self.size - 1
        self.column = min(max(self.column + (1 if right else -1), 0), self.size - 1)
        self.row += 1
        return (self._grid(), found - right * 0.01 / self.size, self.row == self.size, False, {"is_success": found})

    def render(self) -> Any:
        picture = np.full((self.size, self.size, 3), (12, 36, 72), np.uint8)
        picture[np.tril_indices(self.size)] = (28, 84, 140)
        picture[-1, -1] = (240, 190, 40)
        picture[min(self.row, self.size - 1), self.column] = 255
        zoom = max(1, 320 // self.size)
        return picture.repeat(zoom, axis=0).repeat(zoom, axis=1)

    def _grid(self) -> np.ndarray:
        grid = np.zeros((self.size, self.size), np.int8)
        if self.row < self.size:  # after the last step the diver has left the grid
            grid[self.row, self.column] = 1
        return grid
