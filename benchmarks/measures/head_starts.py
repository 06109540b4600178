"""The steps until a task is solved, with demonstrations or after pre-training with no reward, and without."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import icm
from benchmarks.cases import SPARSE, Case
from benchmarks.measures.solving import DEFAULTS, until_solved

PRETRAINING_STEPS = 300_000
_JOBS = "benchmarks.tasks.jobs"


class HeadStart(NamedTuple):
    case: Case
    script: str | None = None  # without one, it is pre-trained
    episodes: int = 0  # that the script shows


def _warehouse(mark: float) -> HeadStart:
    return HeadStart(
        Case({"id": f"{_JOBS}:Warehouse"}, 2_000_000, mean_return=mark), f"{_JOBS}:Warehouse.scripted", 1000
    )


CASES = {
    "Crane": HeadStart(Case({"id": f"{_JOBS}:Crane"}, 200_000, mean_return=190), f"{_JOBS}:Crane.scripted", 5),
    "FetchPickAndPlace": HeadStart(
        Case({"id": "FetchPickAndPlace-v4"}, 230_000), "benchmarks.tasks.fetch_script:scripted", 10
    ),
    "Warehouse-3": _warehouse(3),
    "Warehouse-6": _warehouse(6),
    **{name: HeadStart(SPARSE[name]) for name in ("Forklift", "Hovercraft", "DoorKey-8x8", "KeyCorridorS3R3")},
}


def measure(start: HeadStart, variant: str, seed: int) -> dict[str, Any]:
    case, given = start.case, {}
    with tempfile.TemporaryDirectory() as scratch:
        if variant != "scratch" and start.script:
            collect = ["collect", "--env", case.env["id"], "--policy", start.script, "--episodes", str(start.episodes)]
            command = [sys.executable, "-m", "icm", *collect, "--dataset", "shown-v0"]
            subprocess.run(command, env=os.environ | {"MINARI_DATASETS_PATH": scratch}, check=True, capture_output=True)
            given = {"imitation.dataset": Path(scratch, "shown-v0")}
        elif variant != "scratch":
            curious = {"env": case.env, "curiosity.extrinsic_weight": 0}
            given = {"init_from": icm.train(None, PRETRAINING_STEPS, seed, scratch, curious).folder}
        return until_solved(case, DEFAULTS, seed, given)
