"""How much of a maze curiosity alone covers, beside random actions: `python -m benchmarks.coverage`.

Each seed has a maze of its own, with no reward. Both agents take the same number of steps, from the same corner.
"""

from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any

import click
import gymnasium as gym
import numpy as np
import torch
from scipy.stats import spearmanr

from benchmarks.results import read_results, record
from icm.config import load_settings
from icm.curiosity.curiosity import Curiosity
from icm.curiosity.lifelong.icm import ICM
from icm.curiosity.transitions import Transitions
from icm.runs.learner import open_learner

SIDE, EPISODE_STEPS, STEPS, SEEDS = 15, 200, 102_400, 5
MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))
TEXTBOOK = {"curiosity.decay": 0, "curiosity.scale": 0.1, "ppo.entropy_coef": 0.01}
AGENTS: dict[str, tuple[str | None, dict[str, Any]] | None] = {
    "Random actions": None,
    "`classic`": ("classic", TEXTBOOK),
    "`icm-alone`": ("icm-alone", {}),
    "`icm-alone`, with the forward error": ("icm-alone", {"curiosity.measure": "error"}),
    "The defaults": (None, {}),
}
COLUMNS = {
    "cells": "Cells reached",
    "cells_per_episode": "In each of the last 50 episodes",
    "ranking": "Rank correlation of the bonus with rarity",
    "rank": "Rank of the features",
    "size": "Their size",
    "accuracy": "Actions named",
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


@torch.no_grad()
def examine(curiosity: Curiosity, counts: np.ndarray, maze: Maze) -> dict[str, float]:
    """The ICM on every move that has been made so far, once each. The rank is the effective one."""
    cells, moves = counts.nonzero()
    arrivals = [
        maze.passages.get((cell, move), cell) for cell, move in zip(cells.tolist(), moves.tolist(), strict=True)
    ]
    before, after = ({"codes": torch.tensor(side, dtype=torch.uint8)[:, None]} for side in (cells, arrivals))
    scores, _ = curiosity.model_scores(Transitions(before, after, torch.tensor(moves).float()[:, None]))
    assert isinstance(curiosity.bonus, ICM)
    features = curiosity.bonus.features({"codes": before["codes"].unique()[:, None]})
    shares = torch.nn.functional.normalize(torch.linalg.svdvals(features - features.mean(0)), p=1, dim=0)
    return {
        "ranking": float(spearmanr(scores, -counts[cells, moves]).statistic),
        "rank": float(torch.special.entr(shares).sum().exp()),
        "size": float(features.square().mean().sqrt()),
    }


def explore(agent: tuple[str | None, dict[str, Any]] | None, seed: int) -> dict[str, float]:
    """The ICM's figures are means over the updates of the run's second half."""
    maze, looks = Maze(seed), []
    if agent is None:
        maze.reset()
        for action in np.random.default_rng(seed).integers(len(MOVES), size=STEPS):
            if maze.step(action)[3]:
                maze.reset()
    else:
        values = agent[1] | {"curiosity.extrinsic_weight": 0, "total_steps": STEPS, "seed": seed}
        with open_learner(load_settings(agent[0], values=values), lambda: maze) as learner:
            assert learner.curiosity
            learner.start()
            while not learner.finished:
                accuracy = learner.update().metrics["curiosity/inverse_accuracy"]
                if learner.progress.share > 0.5:
                    looks.append(examine(learner.curiosity, maze.counts, maze) | {"accuracy": accuracy})
    found = {"cells": len(set().union(*maze.episodes)), "cells_per_episode": fmean(map(len, maze.episodes[-51:-1]))}
    return found | {name: fmean(look[name] for look in looks) for name in (looks[0] if looks else ())}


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


def table() -> str:
    lines = [f"| Agent | {' | '.join(COLUMNS.values())} |", "|---" * (len(COLUMNS) + 1) + "|"]
    for agent in AGENTS:
        rows = [row for row in read_results("coverage") if row["agent"] == agent]
        columns = [[float(row[name]) for row in rows if row.get(name)] for name in COLUMNS]
        cells = [f"**{median(each):.0f}** ({'; '.join(f'{n:.0f}' for n in each)})" for each in columns[:2] if each]
        cells += [f"{median(each):.2g}" if each else "" for each in columns[2:]]
        lines += [f"| {agent} | {' | '.join(cells)} |"] if rows else []
    return "\n".join(lines)


@click.command(help=__doc__)
def main() -> None:
    for name, agent in AGENTS.items():
        for seed in range(SEEDS):
            record("coverage", {"agent": name, "seed": seed}, partial(explore, agent, seed))
    draw_bonus(Path(__file__).parents[1] / "docs" / "images" / "bonus.png")
    print(table())


if __name__ == "__main__":
    main()
