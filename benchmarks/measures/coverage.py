"""How much of a maze curiosity alone covers, beside random actions.

Each seed has a maze of its own, with no reward. All agents take the same number of steps, from the same corner.
`python -m benchmarks.measures.coverage` draws the picture of the bonus.
"""

from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from icm.config import load_settings
from icm.runs.learner import open_learner

SIDE, EPISODE_STEPS, STEPS = 15, 200, 102_400
MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))
TEXTBOOK = {"curiosity.decay": 0, "curiosity.scale": 0.1, "ppo.entropy_coef": 0.01}
AGENTS: dict[str, tuple[str | None, dict[str, Any]] | None] = {
    "Random actions": None,
    "`classic`": ("classic", TEXTBOOK),
    "`icm-alone`": ("icm-alone", {}),
    "`icm-alone`, with the forward error": ("icm-alone", {"curiosity.measure": "error"}),
    "The defaults": (None, {}),
}


class Maze(gym.Env):
    """One path joins any two cells. The agent sees the number of its cell."""

    def __init__(self, seed: int) -> None:
        self.observation_space, self.action_space = gym.spaces.Discrete(SIDE**2), gym.spaces.Discrete(len(MOVES))
        self.passages: dict[tuple[int, int], int] = {}
        self.episodes: list[set[int]] = []
        self.counts = np.zeros((SIDE**2, len(MOVES)), np.int64)
        rng, path, dug = np.random.default_rng(seed), [0], {0}
        while path:  # dig on at random, and go back from dead ends
            row, column = divmod(path[-1], SIDE)
            beside = {move: (row + down, column + right) for move, (down, right) in enumerate(MOVES)}
            cells = {move: r * SIDE + c for move, (r, c) in beside.items() if 0 <= r < SIDE and 0 <= c < SIDE}
            if not (solid := [move for move, cell in cells.items() if cell not in dug]):
                path.pop()
                continue
            move = int(rng.choice(solid))
            self.passages[path[-1], move], self.passages[cells[move], (move + 2) % 4] = cells[move], path[-1]
            path.append(cells[move])
            dug.add(cells[move])

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[int, dict]:
        self.cell = self.steps = 0
        self.episodes.append({0})
        return 0, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict]:
        self.counts[self.cell, action] += 1
        self.cell, self.steps = self.passages.get((self.cell, int(action)), self.cell), self.steps + 1
        self.episodes[-1].add(self.cell)
        return self.cell, 0.0, False, self.steps == EPISODE_STEPS, {}


def measure(agent: tuple[str | None, dict[str, Any]] | None, variant: str, seed: int) -> dict[str, float]:
    maze = Maze(seed)
    if agent is None:
        maze.reset()
        for action in np.random.default_rng(seed).integers(len(MOVES), size=STEPS):
            if maze.step(action)[3]:
                maze.reset()
    else:
        values = agent[1] | {"curiosity.extrinsic_weight": 0, "total_steps": STEPS, "seed": seed}
        with open_learner(load_settings(agent[0], values=values), lambda: maze) as learner:
            learner.start()
            while not learner.finished:
                learner.update()
    return {"cells": len(set().union(*maze.episodes))}


def draw_bonus(file: Path) -> None:
    """The raw bonus for arriving in each cell of seed 0's maze, at three points of a run of `icm-alone`."""
    from matplotlib.colors import LogNorm
    from matplotlib.figure import Figure

    maze, figure = Maze(0), Figure(figsize=(9.5, 3.3), layout="constrained")
    panels, values = figure.subplots(1, 3), {"curiosity.extrinsic_weight": 0, "total_steps": STEPS}
    with open_learner(load_settings("icm-alone", values=values), lambda: maze) as learner:
        assert learner.curiosity
        learner.start()
        for axes, share in zip(panels, (0.05, 0.35, 1), strict=True):
            while learner.update().step < share * STEPS:
                pass
            doubts = learner.curiosity.doubt_at({"codes": torch.arange(SIDE**2, dtype=torch.uint8)[:, None]})
            squares = np.full((2 * SIDE + 1, 2 * SIDE + 1), np.nan)
            for cell, move in maze.passages:
                if maze.counts[cell].any():
                    (row, column), (down, right) = divmod(cell, SIDE), MOVES[move]
                    squares[2 * row + 1 + np.array([0, down]), 2 * column + 1 + np.array([0, right])] = doubts[cell]
            picture = axes.imshow(squares, cmap="viridis", norm=LogNorm(0.05, 0.6))
            axes.set(title=f"After {learner.progress.step:,} steps", xticks=[], yticks=[])
    figure.colorbar(picture, ax=panels, label="bonus, in the cells reached")
    figure.savefig(file, dpi=100)


if __name__ == "__main__":
    draw_bonus(Path(__file__).parents[2] / "docs" / "images" / "bonus.png")
