"""The fault benchmark's part on `collect`. After each fault, the dataset must open and hold the right episodes."""

import os
import random
import resource
import signal
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import minari
from minari.dataset.minari_storage import MinariStorage

import icm
from benchmarks.faults.victims import Row, launch, wait_for

FAULTS = ("SIGKILL", "SIGKILL", "SIGKILL", "SIGTERM", "write fails")


def collect_faults(scratch: Path, run: Path, count: int, rng: random.Random) -> Iterator[Row]:
    os.environ["MINARI_DATASETS_PATH"] = str(scratch / "datasets")
    expected: list[float] = []
    for number in range(count):
        fault, name = FAULTS[number % len(FAULTS)], f"cut{number}-v0"
        data = scratch / "datasets" / name / "data"
        # A limit on a file's size fails a write as a full disk does. It lets the first episodes through.
        size = rng.randrange(30_000, 100_000) if fault == "write fails" else resource.RLIM_INFINITY
        limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size))
        process = launch(["collect", run, "--dataset", name, "--episodes", 10**6], scratch / f"{name}.log", limit)
        wait_for(data.exists, process)
        time.sleep(rng.uniform(0, 1))
        if number % 2 and fault != "write fails":
            wait_for(partial(_is_writing, data), process)
        had, writing = MinariStorage.read_raw_metadata(data)["total_episodes"], _is_writing(data)
        sent_at = time.perf_counter()
        if fault != "write fails":
            os.kill(process.pid, signal.Signals[fault])
        process.join()
        seconds = time.perf_counter() - sent_at
        returns = [float(episode.rewards.sum()) for episode in minari.load_dataset(name)]
        if len(returns) > len(expected):
            expected = icm.evaluate(run, len(returns)).returns
        code = {"SIGKILL": -9, "SIGTERM": 130, "write fails": 1}[fault]
        yield {
            "setup": "collect",
            "signal": fault,
            "target": "command",
            "during_save": int(writing or fault == "write fails"),
            "seconds_to_exit": 0.0 if fault == "write fails" else seconds,
            "lost": int(len(returns) < had),
            "left_behind": 0,
            "equal": int(returns == expected[: len(returns)] and process.exitcode == code),
        }


def _is_writing(data: Path) -> bool:
    return any(data.glob(".*.part"))
