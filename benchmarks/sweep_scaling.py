"""One sweep on one core and on two: `python -m benchmarks.sweep_scaling`. Linux only.

The time is that of the whole command, with Ray's start and end. The command and all its processes are pinned to the
cores that it may use, so that Ray's own work is not done on a spare one.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import click

from benchmarks.results import machine, write_results

MAIN = Path(__file__).resolve().parents[1] / "main.py"
TARGET = 1.7


def timed_sweep(folder: Path, cores: list[int]) -> tuple[float, list[dict[str, str]]]:
    out = folder / f"on-{len(cores)}"
    command = [sys.executable, MAIN, "sweep", folder / "plan.json", "--out", out, "--cores", len(cores)]
    os.sched_setaffinity(0, cores)
    began = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - began
    with (out / "results.csv").open(newline="") as file:
        return seconds, list(csv.DictReader(file))


@click.command()
@click.option("--trials", default=20, show_default=True)
@click.option("--steps", default=200_000, show_default=True, help="Of each trial, on MountainCar-v0.")
@click.option("--save", is_flag=True, help="Write benchmarks/results/sweep_scaling.csv.")
def main(trials: int, steps: int, save: bool) -> None:
    available = sorted(os.sched_getaffinity(0))
    if len(available) < 2:
        raise click.ClickException("This needs two cores.")
    rows: list[dict[str, Any]] = []
    weights = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        plan = {"base": {"env.id": "MountainCar-v0", "total_steps": steps}, "seeds": trials}
        (folder / "plan.json").write_text(json.dumps(plan))
        # Or the first sweep alone might pay for compiling the kernels.
        warm_up = [sys.executable, str(MAIN), "train", "--steps", "1", "--out", str(folder / "warm-up")]
        subprocess.run(warm_up, check=True, capture_output=True)
        for cores in (1, 2):
            seconds, results = timed_sweep(folder, available[:cores])
            weights.append([result["weights_sha256"] for result in results])
            rows.append(
                {"cores": cores, "trials": trials, "steps": steps, "seconds": seconds}
                | {"training_seconds": sum(float(result["seconds"]) for result in results)}
                | {"speed_up": rows[0]["seconds"] / seconds if rows else 1.0, "machine": machine()}
            )
    if weights[0] != weights[1]:
        raise click.ClickException("The two sweeps gave different weights.")
    for row in rows:
        print(
            f"{row['cores']} core(s): {row['seconds']:.1f} s, with {row['training_seconds']:.1f} s summed over trials"
        )
    print(f"Speed-up {rows[1]['speed_up']:.2f}x (target {TARGET}x), with equal weights. {machine()}")
    if save:
        write_results("sweep_scaling", rows)


if __name__ == "__main__":
    main()
