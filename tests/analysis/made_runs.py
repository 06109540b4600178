"""Run folders with chosen returns, written by the same classes that training uses."""

from icm.config import load_settings
from icm.logs.tables import Table
from icm.logs.visits import COLUMNS
from icm.runs.recorder import EPISODE_COLUMNS
from icm.saving.folder import EPISODES, PROGRESS, VISITS, write_settings, write_summary

LENGTH = 10  # of every episode


def make_run(folder, returns, seed=0, settings=None, status="finished", successes=None, visits=(), **summary):
    folder.mkdir(parents=True)
    resolved = load_settings(values={"seed": seed, "rollout.num_steps": 100} | (settings or {}))
    write_settings(folder, resolved)
    write_summary(folder, {"status": status, **summary})
    Table(folder / EPISODES, EPISODE_COLUMNS, 0).add_rows(
        (LENGTH * (index + 1), 0, float(value), 0.0, LENGTH, successes[index] if successes else None)
        for index, value in enumerate(returns)
    )
    row = {"reward/min": 0.0, "reward/max": 1.0, "reward/trained_abs_mean": 0.1, "ppo/entropy": 0.6}
    if resolved.curiosity.kind != "none":
        row["curiosity/bonus_abs_mean"] = 0.01
    progress = Table(folder / PROGRESS, ["step", *row], 0)
    progress.add_rows((step, *row.values()) for step in range(100, LENGTH * len(returns) + 1, 100))
    if visits:
        Table(folder / VISITS, COLUMNS, 0).add_rows(visits)
    return folder


def learns_at(episode, level=1.0, episodes=400):
    return [0.0] * episode + [level] * (episodes - episode)


def make_group(folder, curves, settings=None, **options):
    return [make_run(folder / f"seed-{seed}", curve, seed, settings, **options) for seed, curve in enumerate(curves)]
