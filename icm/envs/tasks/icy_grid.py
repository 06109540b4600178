"""A grid with a patch of ice, after CMAX (Vemula et al., 2020). Without the ice, it is its own imperfect model."""

from typing import Any

import gymnasium as gym
import numpy as np

# The first line is the top row. S: a start, G: the goal, *: ice.
LAYOUT = (
    "...........",
    "....***....",
    "SS..***....",
    "SS..***....",
    "SS..***...G",
    "SS..***....",
    "SS..***....",
    "....***....",
    "...........",
)
MOVES = ((1, 0), (0, 1), (-1, 0), (0, -1))  # right, up, left, down
STEP_COST = 0.01
_COLOURS = {".": (58, 64, 76), "S": (84, 92, 108), "*": (170, 220, 245), "G": (240, 190, 40)}


class IcyGrid(gym.Env):
    """Walk from a start to the goal, which pays 1. On ice, a move to the right slides back to the left.

    So the ice cannot be crossed, and every shortest path leads over it. The observation and the state are (x, y).
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 6}  # noqa: RUF012

    def __init__(self, ice: bool = True, render_mode: str | None = None) -> None:
        if not isinstance(ice, bool):
            raise ValueError(f"ice must be true or false, not {ice!r}")
        self.render_mode = render_mode
        self._rows = [row if ice else row.replace("*", ".") for row in reversed(LAYOUT)]
        self._width, self._height = len(LAYOUT[0]), len(LAYOUT)
        self._starts = [(x, y) for y, row in enumerate(self._rows) for x, cell in enumerate(row) if cell == "S"]
        self.observation_space = gym.spaces.MultiDiscrete([self._width, self._height])
        self.action_space = gym.spaces.Discrete(len(MOVES))
        self.x, self.y = self._starts[0]

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.x, self.y = self._starts[self.np_random.integers(len(self._starts))]
        return self.get_state(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        across, up = MOVES[action]
        if self._rows[self.y][self.x] == "*":
            across = -abs(across)
        self.x = min(max(self.x + across, 0), self._width - 1)
        self.y = min(max(self.y + up, 0), self._height - 1)
        arrived = self._rows[self.y][self.x] == "G"
        return self.get_state(), arrived - STEP_COST, arrived, False, {"is_success": arrived}

    def get_state(self) -> np.ndarray:
        return np.array([self.x, self.y])

    def set_state(self, state: np.ndarray) -> np.ndarray:
        x, y = np.asarray(state).tolist()
        if x not in range(self._width) or y not in range(self._height):
            raise ValueError(f"({x:g}, {y:g}) is not a cell of the {self._width} by {self._height} grid")
        self.x, self.y = int(x), int(y)
        return self.get_state()

    def render(self) -> Any:
        picture = np.array([[_COLOURS[cell] for cell in row] for row in self._rows], np.uint8)
        picture[self.y, self.x] = (225, 70, 60)
        return picture[::-1].repeat(32, axis=0).repeat(32, axis=1)
