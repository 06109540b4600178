"""Games from pixels that are scored by their training episodes, as their papers do."""

import math
import time
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from icm.config import load_settings
from icm.config.labels import label
from icm.runs.learner import open_learner
from icm.runs.settling import check_env_names

PERIODS = 10


class Game(NamedTuple):
    preset: str | None
    settings: dict[str, Any]


CASES = {
    "Breakout": Game("breakout-curious", {}),
    "Crafter": Game(None, {"env.id": "CrafterReward-v1", "total_steps": 1_000_000}),
}


def crafter_score(rates: np.ndarray) -> float:
    """The geometric mean of the achievements' success rates, in percent (Hafner, 2021)."""
    return math.expm1(np.log1p(100 * rates).mean())


def measure(game: Game, variant: str, seed: int) -> dict[str, Any]:
    """`curve` is the mean return in each tenth of the run. The score is its end, or else Crafter's own."""
    values, names = game.settings | {"seed": seed, "threads": 1}, []
    if game is CASES["Crafter"]:
        from crafter.constants import achievements

        names = [f"achievements.{name}" for name in achievements]
        values["env.info_keys"] = dict.fromkeys(names, "last")
    returns: list[list[float]] = [[] for _ in range(PERIODS)]
    unlocked = []
    with open_learner(check_env_names(load_settings(game.preset, values=values))) as learner:
        learner.start()
        began = time.process_time()
        while not learner.finished:
            period, update = int(PERIODS * learner.progress.share), learner.update()
            returns[period] += [episode.episode_return for episode in update.episodes]
            unlocked += [[bool(details[f"info/{label(name)}"]) for name in names] for details in update.details]
    curve = [fmean(own or [math.nan]) for own in returns]
    return {
        "steps": update.step,
        "seconds": round(time.process_time() - began),
        "score": crafter_score(np.array(unlocked, float).mean(0)) if names else curve[-1],
        "curve": " ".join(f"{value:.3g}" for value in curve),
    }
