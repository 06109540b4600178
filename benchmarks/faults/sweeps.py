"""The fault benchmark's part on sweeps: one grid, cut short in several ways, must end with the weights of `train`."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

import icm
from benchmarks.faults.cluster import MAIN, outcomes
from benchmarks.faults.victims import Row, left_behind
from icm.system.processes import descendants

# The last one is survived, and so finishes the sweep.
FAULTS = ((signal.SIGKILL, "command"), (signal.SIGTERM, "command"), (signal.SIGKILL, "worker"))
PLAN = {"base": {"env.id": "CartPole-v1", "total_steps": 16_000}, "seeds": 5}
SECONDS_FOR_RAY_TO_END = 90


def sweep_faults(scratch: Path) -> list[Row]:
    (scratch / "plan.json").write_text(json.dumps(PLAN))
    out, started = scratch / "sweep", []
    rows: list[Row] = []
    command = [sys.executable, str(MAIN), "sweep", "plan.json", "--out", "sweep", "--cores", "1"]
    for sent, target in FAULTS:
        had, began = len(outcomes(out)), time.time()
        with (scratch / "sweep.log").open("a") as log:
            variables = os.environ | {"RAY_TMPDIR": str(scratch)}
            sweep = subprocess.Popen(command, cwd=scratch, stdout=log, stderr=log, env=variables)
        while sweep.poll() is None and not (len(outcomes(out)) > had and _is_training(scratch, began)):
            time.sleep(0.05)
        started.append(descendants(psutil.Process(sweep.pid)))
        kept, sent_at = outcomes(out), time.perf_counter()
        (sweep if target == "command" else _trainer_among(started[-1])).send_signal(sent)
        code = sweep.wait()
        rows.append(
            {
                "setup": "sweep",
                "signal": sent.name,
                "target": target,
                "during_save": 0,
                "seconds_to_exit": time.perf_counter() - sent_at if target == "command" else 0.0,
                "lost": int(any(outcomes(out).get(name) != outcome for name, outcome in kept.items())),
                "equal": int(code == (0 if target == "worker" else -9 if sent == signal.SIGKILL else 130)),
            }
        )
    ended = outcomes(out)
    same = [outcome["weights_sha256"] == _weights_alone(out / name) for name, outcome in ended.items()]
    for row, processes in zip(rows, started, strict=True):
        row["equal"] &= same == [True] * 5
        row["left_behind"] = left_behind(processes, SECONDS_FOR_RAY_TO_END)
    return rows


def _is_training(scratch: Path, since: float) -> bool:
    with suppress(OSError):  # a trial's folder goes when it ends
        summaries = [file for file in scratch.glob("icm-*/trial-*/run/summary.json") if file.stat().st_mtime > since]
        return any(json.loads(file.read_text())["status"] == "running" for file in summaries)
    return False


def _trainer_among(processes: set[psutil.Process]) -> psutil.Process:
    """The one that holds a run's lock."""
    return next(one for one in processes if any(file.path.endswith("run/.lock") for file in one.open_files()))


def _weights_alone(run: Path) -> str:
    folder = icm.train(config=run / "config.yaml", out=run.parents[1] / f"alone-{run.name}").folder
    return json.loads((folder / "summary.json").read_text())["weights_sha256"]
