"""Kill runs at random moments, resume them, and compare with runs left alone: `python -m benchmarks.faults`.

Each life of a run is the real command line in a process forked from this one, which saves importing torch a hundred
times. Every third kill waits until a checkpoint is being written. Needs a POSIX system.
"""

import csv
import json
import multiprocessing
import os
import random
import signal
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import icm.cli.progress
from benchmarks.results import write_results
from icm.cli import main as command_line
from icm.runs.checkpoints import Checkpoints, step_of

COMMON = ["rollout.num_steps=128", "ppo.mini_batch_num=4", "ppo.epochs=3", "checkpoint.every_steps=500"]
SETUPS = {
    "compiled": ["env.id=CartPole-v1", "total_steps=40k"],
    "torch": ["env.id=Pendulum-v1", "engine=torch", "total_steps=12k"],
    "lstm": ["env.id=CartPole-v1", "policy.memory=lstm", "env.num_envs=2", "total_steps=12k"],
    "workers": ["env.id=MountainCar-v0", "env.num_envs=2", "env.subprocesses=true", "total_steps=16k"],
    "mujoco": ["env.id=HalfCheetah-v5", "total_steps=24k"],
}
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGINT, signal.SIGTERM)


def launch(folder: Path, setup: str) -> Any:
    flags = [word for assignment in COMMON + SETUPS[setup] for word in ("--set", assignment)]
    arguments = (
        ["resume", str(folder)] if (folder / "config.yaml").exists() else ["train", "--out", str(folder), *flags]
    )

    def live() -> None:
        log = os.open(f"{folder}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
        command_line(arguments)

    process = multiprocessing.get_context("fork").Process(target=live)
    process.start()
    return process


def wait_for(condition: Callable[[], bool], process: Any) -> None:
    while process.is_alive() and not condition():
        time.sleep(0.0002)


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


def kill_once(
    folder: Path, setup: str, sent: signal.Signals, in_save: bool, rng: random.Random
) -> dict[str, Any] | None:
    """None if the run finished first."""
    unfinished, summary = folder / "checkpoints" / ".unfinished", folder / "summary.json"
    saved, began = newest_checkpoint(folder), time.time()
    process = launch(folder, setup)
    if in_save or rng.random() < 0.8:  # the rest land in start-up, and in the trimming of the logs
        wait_for(lambda: summary.exists() and summary.stat().st_mtime > began, process)
    time.sleep(rng.uniform(0.05, 0.5))
    if in_save:
        wait_for(lambda: not unfinished.exists(), process)
        wait_for(unfinished.exists, process)
    saving, sent_at = unfinished.exists(), time.perf_counter()
    if process.is_alive():
        os.kill(process.pid, sent)
    process.join()
    if process.exitcode == 0:
        return None
    if process.exitcode not in (130, -sent):
        raise click.ClickException(f"{setup} ended with {process.exitcode}:\n{Path(f'{folder}.log').read_text()}")
    progress = folder / "progress.csv"
    handled = process.exitcode == 130 and summary.exists() and summary.stat().st_mtime > began
    must_keep = max(steps_in(progress), default=0) if handled else saved
    return {
        "setup": setup,
        "signal": sent.name,
        "during_save": int(saving and (in_save or unfinished.exists())),
        "seconds_to_exit": time.perf_counter() - sent_at,
        "checkpoint": newest_checkpoint(folder),
        "lost": int(newest_checkpoint(folder) < must_keep),
    }


@click.command(help=__doc__)
@click.option("--kills", default=100, show_default=True)
@click.option("--save", is_flag=True, help="Write benchmarks/results/faults.csv.")
def main(kills: int, save: bool) -> None:
    rng, runs = random.Random(0), 0
    rows: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as scratch:
        icm.train("CartPole-v1", 1, out=Path(scratch, "warm-up"))  # loads the kernels once, for every fork
        for number, setup in enumerate(SETUPS, 1):
            launch(alone := Path(scratch, setup), setup).join()
            expected, quota = outcome(alone), kills * number // len(SETUPS)
            while len(rows) < quota:
                runs += 1
                folder, earlier = Path(scratch, f"{setup}-{runs}"), len(rows)
                while len(rows) < quota:
                    row = kill_once(folder, setup, rng.choice(SIGNALS), len(rows) % 3 == 0, rng)
                    if row is None:
                        break
                    rows.append(row | {"run": runs})
                launch(folder, setup).join()
                different = [name for name, value in outcome(folder).items() if value != expected[name]]
                different += ["a checkpoint"] * ("damaged" in Path(f"{folder}.log").read_text())
                for row in rows[earlier:]:
                    row["equal"] = int(not different)
                print(
                    f"{setup}: {len(rows) - earlier} kills, differs in: {', '.join(different) or 'nothing'}", flush=True
                )
    lost, unequal = sum(row["lost"] for row in rows), sum(not row["equal"] for row in rows)
    print(
        f"{len(rows)} kills in {runs} runs, {sum(row['during_save'] for row in rows)} during a save. {lost} lost work, "
        f"{unequal} were in a run that ended differently. "
        f"Slowest exit: {max(row['seconds_to_exit'] for row in rows):.2f} s."
    )
    if save:
        write_results("faults", rows)
    if lost or unequal:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
