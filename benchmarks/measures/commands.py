"""The seconds that each command and each part of the Python API takes, on a small input and on a large one."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import psutil

import icm
from icm.envs.making import make_env
from icm.runs.recorder import Recorder
from icm.runs.saved import SavedRun
from icm.saving.folder import CONFIG, read_settings

SIZES = ("small", "large")
# The large run's store is full, and it is ten times as long as the small one.
RUNS = {
    "small": {"env.id": "Acrobot-v1", "total_steps": 100_000},
    "large": {"env": {"id": "MiniGrid-Unlock-v0", "success_return": 0.01}, "total_steps": 1_600_000},
}
Figures = dict[str, Any]


@cache
def _scratch() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory()


@cache
def _trained(size: str) -> tuple[Path, np.ndarray]:
    """A run of the defaults, and a row of the step, the time and the resident megabytes after each update."""
    samples, folder = [], Path(_scratch().name, size)

    def sample(update: icm.Update) -> None:
        samples.append((update.step, time.perf_counter(), psutil.Process().memory_info().rss / 1e6))

    icm.train(out=folder, settings=RUNS[size] | {"threads": 1}, callback=sample)
    return folder, np.array(samples)


def _seconds(call: Callable[..., Any], *arguments: Any, repeats: int = 1, **keywords: Any) -> Figures:
    began = time.perf_counter()
    for _ in range(repeats):
        call(*arguments, **keywords)
    return {"seconds": (time.perf_counter() - began) / repeats}


def _command(*arguments: object, **variables: str) -> Figures:
    """With Python's start and end."""
    with tempfile.TemporaryDirectory() as here:
        environment = os.environ | {"MINARI_DATASETS_PATH": here, "PYTHONPATH": str(Path(icm.__file__).parents[1])}
        command = [sys.executable, "-m", "icm", *map(str, arguments)]
        return _seconds(subprocess.run, command, cwd=here, env=environment | variables, check=True, capture_output=True)


def _first_update(size: str, **variables: str) -> Figures:
    return _command("train", "--config", _trained(size)[0] / CONFIG, "--steps", 1, **variables)


def _training_step(size: str, first: float, last: float) -> Figures:
    steps, times, megabytes = _trained(size)[1].T
    span = np.searchsorted(steps, [first * steps[-1], last * steps[-1]])
    return {"seconds": float(np.ptp(times[span]) / np.ptp(steps[span])), "megabytes": megabytes[span[1]]}


def _checkpoint(size: str) -> Figures:
    """The longest, as the run goes on."""
    folder = shutil.copytree(_trained(size)[0], Path(_scratch().name, f"{size}-on"))
    waits, save = [], Recorder.checkpoint
    with mock.patch.object(Recorder, "checkpoint", lambda recorder: waits.append(_seconds(save, recorder))):
        icm.resume(folder, read_settings(folder).total_steps + 200_000, trust=True)
    return max(waits, key=lambda figures: figures["seconds"])


def _report(size: str) -> Figures:
    """Of one run, or of 1,000 seeds that are links to the small one."""
    source = top = _trained("small")[0]
    if size == "large":
        top, settings = Path(_scratch().name, "seeds"), (source / CONFIG).read_text()
        for seed in range(1000):
            ignore = shutil.ignore_patterns(CONFIG, "checkpoints", "experience")
            folder = shutil.copytree(source, top / f"seed={seed}", ignore=ignore, copy_function=os.link)
            (folder / CONFIG).write_text(settings.replace("\nseed: 0", f"\nseed: {seed}"))
    return _command("report", top, "--html", "report.html")


def _acting(size: str, rows: int | None) -> Figures:
    folder = _trained(size)[0]
    agent = icm.load(folder)
    with make_env(read_settings(folder).env) as env:
        obs = env.reset(seed=0)[0]
    if rows is None:
        agent.act(obs)
        return _seconds(agent.act, obs, repeats=2000)
    batch = {key: np.stack([part] * rows) for key, part in obs.items()} if isinstance(obs, dict) else [obs] * rows
    state = agent.predict(batch)[1]
    return _seconds(agent.predict, batch, state, repeats=20)


CASES: dict[str, Callable[[str], Figures]] = {
    "A step of training, in the second tenth": lambda size: _training_step(size, 0.1, 0.2),
    "In the last tenth": lambda size: _training_step(size, 0.9, 1),
    "`train`, for one update": _first_update,
    "The first time, which compiles": lambda size: _first_update(
        size, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=_scratch().name)
    ),
    "A checkpoint": _checkpoint,
    "`check`": lambda size: _command("check", "--config", _trained(size)[0] / CONFIG),
    "`resume`, of a finished run": lambda size: _command("resume", _trained(size)[0]),
    "`evaluate`": lambda size: _command("evaluate", _trained(size)[0], "--episodes", 1000 if size == "large" else 20),
    "`collect`": lambda size: _command(
        "collect", _trained(size)[0], "--dataset", "timed", "--episodes", 1000 if size == "large" else 20
    ),
    "`play --gif`": lambda size: _command("play", _trained(size)[0], "--gif", "one.gif"),
    "`export --onnx`": lambda size: _command("export", _trained(size)[0], "--onnx", "agent.onnx"),
    "`report`": _report,
    "`icm.load`": lambda size: _seconds(lambda: SavedRun(_trained(size)[0]).agent(), repeats=3),
    "`act`": lambda size: _acting(size, None),
    "`predict`": lambda size: _acting(size, 1024 if size == "large" else 1),
}


def measure(case: Callable[[str], Figures], size: str, seed: int) -> Figures:
    _trained(size)
    return case(size)
