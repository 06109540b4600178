"""How long `report` takes over 1,000 runs: `python -m benchmarks.report_scale`.

The runs are copies of two real ones, MountainCar at its default length with and without curiosity. Each copy gets
its own settings, seed and slightly different returns. The time is the whole command's, start-up included.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np

import icm
from benchmarks.results import machine, write_results
from icm.saving.folder import CONFIG, EPISODES, PROGRESS, SUMMARY, VISITS

SEEDS_PER_SETTING = {"a few settings": 250, "a grid": 10, "a search": 1}


def copy_run(source: Path, folder: Path, seed: int, rate: float, rng: np.random.Generator) -> None:
    folder.mkdir(parents=True)
    settings = re.sub(r"(?m)^seed: .*", f"seed: {seed}", (source / CONFIG).read_text())
    (folder / CONFIG).write_text(re.sub(r"(?m)^  lr: .*", f"  lr: {rate:.6f}", settings))
    for name in (PROGRESS, SUMMARY, VISITS):  # links, or the visits alone would take gigabytes
        os.link(source / name, folder / name)
    header, *lines = (source / EPISODES).read_text().splitlines()
    rows, offsets = [line.split(",") for line in lines], rng.normal(rng.normal(0, 5), 3, len(lines)).round()
    for row, offset in zip(rows, offsets, strict=True):
        row[2] = f"{float(row[2]) + offset:g}"
    (folder / EPISODES).write_text("\n".join([header, *map(",".join, rows), ""]))


def time_report(folder: Path, html: Path) -> tuple[float, float]:
    """Seconds on the clock, and of processor time, which other work on the machine disturbs less."""
    began, before = time.perf_counter(), os.times()
    subprocess.run([sys.executable, "-m", "icm", "report", folder, "--html", html], check=True, capture_output=True)
    seconds, after = time.perf_counter() - began, os.times()
    return seconds, after.children_user + after.children_system - before.children_user - before.children_system


@click.command()
@click.option("--runs", type=click.IntRange(1), default=1000, show_default=True)
@click.option("--save", is_flag=True, help="Write benchmarks/results/report_scale.csv.")
def main(runs: int, save: bool) -> None:
    print(machine())
    rows, rng = [], np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        kinds, html = ("none", "icm"), Path(scratch, "report.html")
        sources = [icm.train(out=Path(scratch, kind), settings={"curiosity.kind": kind}).folder for kind in kinds]
        for shape, seeds in SEEDS_PER_SETTING.items():
            sweep = Path(scratch, shape)
            for trial in range(runs):
                setting, seed = divmod(trial, seeds)
                copy_run(sources[setting % 2], sweep / f"trial-{trial}", seed, 3e-4 + setting * 1e-6, rng)
            seconds, cpu_seconds = time_report(sweep, html)
            row = {"sweep": shape, "runs": runs, "settings": -(-runs // seeds), "seconds": round(seconds, 1)}
            rows.append(row | {"cpu_seconds": round(cpu_seconds, 1), "page_mb": round(html.stat().st_size / 1e6, 1)})
            print(", ".join(f"{name}: {value}" for name, value in rows[-1].items()), flush=True)
    if save:
        write_results("report_scale", rows)


if __name__ == "__main__":
    main()
