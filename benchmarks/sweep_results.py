"""Learning, seed by seed: `python -m benchmarks.sweep_results [NAME]...`.

Runs each named sweep of benchmarks/sweeps/ with `sweep`, which finishes what is missing, and boils its run folders
down to benchmarks/results/sweeps/. Then redraws the tables and curves of docs/results.md from those CSV files; without
a name it does only that.
"""

import csv
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.results import write_results
from benchmarks.results_page import redraw_page
from benchmarks.studies import STUDIES
from icm.analysis.columns import read_columns
from icm.analysis.runs import Run, find_runs, read_run
from icm.analysis.scores import WINDOW, recent_means
from icm.sweeps.reading import read_plan
from icm.sweeps.trials import fingerprint, with_seed

SWEEPS = Path(__file__).parent / "sweeps"
CURVE_POINTS = 30


def _kls(run: Run) -> np.ndarray:
    return read_columns(run.folder / "progress.csv", ["ppo/kl"], finished=True)["ppo/kl"]


def _endings(run: Run, reason: str) -> float:
    with (run.folder / "episodes.csv").open() as file:
        return sum(row["end_reason"] == reason for row in csv.DictReader(file))


MEASURES: dict[str, Callable[[Run], float]] = {
    "median KL": lambda run: float(np.median(_kls(run))),
    "share of updates within 2x": lambda run: float(np.mean(abs(np.log2(_kls(run) / run.settings.ppo.kl_target)) <= 1)),
    "crashes": lambda run: _endings(run, "crash"),
    "exits": lambda run: _endings(run, "off_screen"),
    "final length": lambda run: float(run.episodes["length"][-WINDOW:].mean()),
}


def boil_down(run: Run, name: str) -> dict[str, Any]:
    study, steps, means = STUDIES[name], run.episodes["step"], recent_means(run.episodes["return"])
    passed = steps[WINDOW - 1 :][means[WINDOW - 1 :] > (np.inf if study.mark is None else study.mark)]
    ended = np.searchsorted(steps, np.linspace(0, run.steps, CURVE_POINTS + 1)[1:], side="right")
    return {
        "steps": run.steps,
        "steps_to_mark": int(passed[0]) if len(passed) else None,
        "final_return": float(means[-1]),
        **{measure: MEASURES[measure](run) for measure in study.measures},
        "curve": " ".join(f"{means[count - 1]:.4g}" if count else "nan" for count in ended),
    }


def collect(name: str, folder: Path) -> None:
    """Only finished runs with exactly the sweep's settings count."""
    plan, rows = read_plan(SWEEPS / f"{name}.yaml"), []
    runs = {fingerprint(run.settings): run for run in map(read_run, find_runs([folder])) if run.status == "finished"}
    for variant, settings in zip(STUDIES[name].variants, plan.variants, strict=True):
        for seed in plan.seeds:
            if run := runs.get(fingerprint(with_seed(settings, seed))):
                rows.append({"variant": variant, "seed": seed, **boil_down(run, name)})
    print(f"{name}: {len(rows)} of {len(plan.variants) * len(plan.seeds)} runs")
    if rows:
        write_results(f"sweeps/{name}", rows)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(STUDIES)), metavar="[NAME]...")
@click.option("--out", type=Path, default="runs/benchmarks", show_default=True, help="Holds a folder for each sweep.")
@click.option("--train/--no-train", default=True, help="Without, only read the runs that are there.")
def main(names: tuple[str, ...], out: Path, train: bool) -> None:
    for name in names:
        if train:
            command = ["sweep", str(SWEEPS / f"{name}.yaml"), "--out", str(out / name)]
            subprocess.run([sys.executable, "-m", "icm", *command], check=True)
        collect(name, out / name)
    redraw_page()


if __name__ == "__main__":
    main()
