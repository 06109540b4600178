"""How much of a maze curiosity alone covers, beside random actions: `python -m benchmarks.coverage`.

Each seed has a maze of its own, with no reward. Both agents take the same number of steps, from the same corner.
"""

import tempfile
from statistics import fmean, median
from typing import Any

import click
import gymnasium as gym
import numpy as np

import icm
from benchmarks.results import write_results

SIDE, EPISODE_STEPS, STEPS = 15, 200, 102_400
MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))
PURE = {"curiosity.extrinsic_weight": 0, "curiosity.decay": 0, "curiosity.scale": 0.1, "ppo.entropy_coef": 0.01}
AGENTS = {"random": None, "icm": PURE, "icm with first_visit": PURE | {"curiosity.episodic": "first_visit"}}


class Maze(gym.Env):
    """One path joins any two cells. The agent sees the number of its cell."""

    def __init__(self, seed: int) -> None:
        self.observation_space, self.action_space = gym.spaces.Discrete(SIDE**2), gym.spaces.Discrete(len(MOVES))
        self.passages: dict[tuple[int, int], int] = {}
        self.episodes: list[set[int]] = []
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
        self.cell, self.steps = self.passages.get((self.cell, int(action)), self.cell), self.steps + 1
        self.episodes[-1].add(self.cell)
        return self.cell, 0.0, False, self.steps == EPISODE_STEPS, {}


def explore(settings: dict[str, Any] | None, seed: int) -> dict[str, float]:
    maze = Maze(seed)
    if settings is None:
        maze.reset()
        for action in np.random.default_rng(seed).integers(len(MOVES), size=STEPS):
            if maze.step(action)[3]:
                maze.reset()
    else:
        with tempfile.TemporaryDirectory() as folder:
            icm.train(lambda: maze, STEPS, seed, folder, settings, config="classic")
    return {"cells": len(set().union(*maze.episodes)), "cells_per_episode": fmean(map(len, maze.episodes[-51:-1]))}


@click.command(help=__doc__)
@click.option("--first-seed", default=0, show_default=True)
def main(first_seed: int) -> None:
    rows = []
    for agent, settings in AGENTS.items():
        found = {seed: explore(settings, seed) for seed in range(first_seed, first_seed + 5)}
        rows += [{"agent": agent, "seed": seed, **figures} for seed, figures in found.items()]
        columns = [[figures[name] for figures in found.values()] for name in ("cells", "cells_per_episode")]
        print(
            agent, *(f"**{median(each):.0f}** ({'; '.join(f'{n:.0f}' for n in each)})" for each in columns), sep=" | "
        )
    write_results("coverage", rows)


if __name__ == "__main__":
    main()
