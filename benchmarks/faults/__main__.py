"""Kill runs, `collect` and sweeps at random moments, and compare with ones left alone: `python -m benchmarks.faults`.

Each life of a run is the real command line in a process forked from this one, which saves importing torch a hundred
times. Every third kill waits until a checkpoint is being written. Needs a POSIX system.
"""

import csv
import json
import os
import random
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, cycle
from pathlib import Path
from typing import Any

import click
import psutil
import torch
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import icm.cli.progress
from benchmarks.faults.collect import collect_faults
from benchmarks.faults.sweeps import sweep_faults
from benchmarks.faults.victims import Row, launch, left_behind, wait_for
from benchmarks.results import read_results, write_results
from icm.saving.checkpoints import Checkpoints, step_of
from icm.system.processes import descendants

COMMON = ["rollout.num_steps=128", "ppo.mini_batch_num=4", "ppo.epochs=3", "checkpoint.every_steps=500"]
SETUPS = {
    "compiled": ["env.id=CartPole-v1", "total_steps=40k"],
    "torch": ["env.id=Pendulum-v1", "engine=torch", "total_steps=12k"],
    "lstm": ["env.id=CartPole-v1", "policy.memory=lstm", "env.num_envs=2", "total_steps=12k"],
    "workers": ["env.id=MountainCar-v0", "env.num_envs=2", "env.subprocesses=true", "total_steps=16k"],
    "mujoco": ["env.id=HalfCheetah-v5", "total_steps=24k"],
    "recipe": ["env.id=benchmarks.tasks.tuning:Catwalk", "total_steps=40k"],
}
Fault = tuple[signal.Signals, str]  # and whom it is sent to
FAULTS = [(sent, "command") for sent in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)]
WORKER_FAULTS = [
    *((sent, "worker") for sent in (signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP)),
    *((sent, "group") for sent in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM)),
    *FAULTS,
]


def launch_run(folder: Path, setup: str) -> Any:
    flags = [word for assignment in COMMON + SETUPS[setup] for word in ("--set", assignment)]
    arguments = ["resume", folder] if (folder / "config.yaml").exists() else ["train", "--out", folder, *flags]
    return launch(arguments, Path(f"{folder}.log"))


def newest_checkpoint(folder: Path) -> int:
    return max(map(step_of, Checkpoints(folder).paths()), default=0)


def steps_in(path: Path) -> list[int]:
    with path.open() as file:
        return [int(row["step"]) for row in csv.DictReader(file)]


def outcome(folder: Path) -> dict[str, Any]:
    events = [event for path in sorted(folder.glob("events.*")) for event in LegacyEventFileLoader(str(path)).Load()]
    return {
        "weights": json.loads((folder / "summary.json").read_text())["weights_sha256"],
        "episodes.csv": (folder / "episodes.csv").read_text(),
        "progress.csv steps": steps_in(folder / "progress.csv"),
        "TensorBoard steps": [event.step for event in events if event.HasField("summary")],
    }


def kill_once(folder: Path, setup: str, fault: Fault, in_save: bool, rng: random.Random) -> Row | None:
    """None if the run finished first."""
    unfinished, summary = folder / "checkpoints" / ".unfinished", folder / "summary.json"
    (sent, target), saved, began = fault, newest_checkpoint(folder), time.time()
    process = launch_run(folder, setup)
    handle = psutil.Process(process.pid)
    if in_save or target != "command" or rng.random() < 0.8:  # the rest land in start-up, and as the logs are trimmed
        wait_for(lambda: summary.exists() and summary.stat().st_mtime > began, process)
    time.sleep(rng.uniform(0.05, 0.5))
    children = descendants(handle)
    if in_save:
        wait_for(lambda: not unfinished.exists(), process)
        wait_for(unfinished.exists, process)
    saving, sent_at = unfinished.exists(), time.perf_counter()
    with suppress(ProcessLookupError, psutil.NoSuchProcess):
        if target == "worker" and children:
            rng.choice(sorted(children, key=lambda child: child.pid)).send_signal(sent)
        elif process.is_alive():
            (os.killpg if target == "group" else os.kill)(process.pid, sent)
    process.join()
    seconds = time.perf_counter() - sent_at
    if process.exitcode == 0:
        return None
    if process.exitcode not in ((1,) if target == "worker" else (130, -sent)):
        raise click.ClickException(f"{setup} ended with {process.exitcode}:\n{Path(f'{folder}.log').read_text()}")
    handled = process.exitcode > 0 and summary.exists() and summary.stat().st_mtime > began
    must_keep = max(steps_in(folder / "progress.csv"), default=0) if handled else saved
    return {
        "setup": setup,
        "signal": sent.name,
        "target": target,
        "during_save": int(saving and (in_save or unfinished.exists())),
        "seconds_to_exit": seconds,
        "lost": int(newest_checkpoint(folder) < must_keep),
        "left_behind": left_behind(children, 10),
    }


def run_faults(scratch: Path, setup: str, kills: int, rng: random.Random) -> Iterator[Row]:
    launch_run(alone := scratch / setup, setup).join()
    expected, faults = outcome(alone), cycle(WORKER_FAULTS if setup == "workers" else FAULTS)
    fault, runs = next(faults), count()
    while kills:
        folder, rows = scratch / f"{setup}-{next(runs)}", []
        while kills and (row := kill_once(folder, setup, fault, kills % 3 == 0, rng)):
            rows.append(row)
            fault, kills = next(faults), kills - 1
        launch_run(folder, setup).join()
        different = [name for name, value in outcome(folder).items() if value != expected[name]]
        different += ["a checkpoint"] * ("damaged" in Path(f"{folder}.log").read_text())
        if different:
            print(f"{folder.name} differs in: {', '.join(different)}", flush=True)
        yield from (row | {"equal": int(not different)} for row in rows)


def summed_up(setup: str, rows: list[Row]) -> str:
    during, lost, left, equal = (
        sum(row[key] for row in rows) for key in ("during_save", "lost", "left_behind", "equal")
    )
    return (
        f"{setup}: {len(rows)} faults, {during} during a save. {lost} lost work, {len(rows) - equal} ended "
        f"differently, {left} processes were left. Slowest exit: {max(row['seconds_to_exit'] for row in rows):.2f} s."
    )


@click.command(help=__doc__)
@click.option("--kills", default=10, show_default=True, help="For each setup. Workers and `collect` get twice as many.")
@click.option("--only", multiple=True, type=click.Choice([*SETUPS, "collect", "sweep"]), help="May be repeated.")
@click.option("--save", is_flag=True, help="Write benchmarks/results/faults.csv.")
def main(kills: int, only: tuple[str, ...], save: bool) -> None:
    torch.set_num_threads(1)  # a process that is forked after OpenMP has started its threads hangs
    rng, rows = random.Random(0), []
    others = [row for row in read_results("faults") if only and row["setup"] not in only]
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # short enough for Ray's sockets
        scratch = Path(name)
        trained = icm.train("CartPole-v1", 1, out=scratch / "warm-up").folder  # loads the kernels once, for every fork
        for setup in only or (*SETUPS, "collect", "sweep"):
            if setup == "sweep":
                new = sweep_faults(scratch)
            elif setup == "collect":
                new = list(collect_faults(scratch, trained, 2 * kills, rng))
            else:
                new = list(run_faults(scratch, setup, kills * (2 if setup == "workers" else 1), rng))
            print(summed_up(setup, new), flush=True)
            rows += new
            if save:
                write_results("faults", others + rows)
    if any(row["lost"] or row["left_behind"] or not row["equal"] for row in rows):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
