"""Timing runners side by side. Each has a process of its own, and only one works at a time.

After a warm-up they take short turns, so that a slow spell of the machine falls on all of them.
"""

import multiprocessing
import os
import time
from collections import Counter
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

WARM_UP_LAPS = 2
THREAD_LIMITS = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"


class Turns:
    """A runner calls `lap` after each rollout and its update. When its turn is over, that waits for the next."""

    def __init__(self, pipe: Connection) -> None:
        self.pipe, self.warm_up, self.seconds, self.began = pipe, WARM_UP_LAPS, 0.0, 0.0
        self.totals: Counter[str] = Counter()

    def lap(self, steps: int, phases: dict[str, float] | None = None) -> bool:
        self.warm_up -= 1
        self.totals.update({"steps": steps, **(phases or {})})
        elapsed = time.perf_counter() - self.began
        if self.warm_up > 0 or elapsed < self.seconds:
            return True
        self.pipe.send({"seconds": elapsed, **self.totals})
        self.seconds, self.totals = self.pipe.recv(), Counter()
        self.began = time.perf_counter()
        return self.seconds > 0


class Runner(NamedTuple):
    run: Callable[[Turns], None]
    cores: int = 1  # for its process and all that it starts


def _serve(runner: Runner, pipe: Connection) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-runner.cores :])
    runner.run(Turns(pipe))


def take_turns(runners: dict[str, Runner], repeats: int, turns: int, seconds: float) -> list[dict[str, Any]]:
    """A row for each runner in each repeat: the steps and seconds of its turns, added up."""
    context, pipes, processes = multiprocessing.get_context("spawn"), {}, []
    try:
        for name, runner in runners.items():
            pipes[name], theirs = context.Pipe()
            processes.append(context.Process(target=_serve, args=(runner, theirs)))
            os.environ.update(dict.fromkeys(THREAD_LIMITS, str(min(runner.cores, os.cpu_count() or 1))))
            processes[-1].start()
            theirs.close()
            pipes[name].recv()  # warmed up
        rows: list[dict[str, Any]] = []
        for repeat in range(repeats):
            totals: dict[str, Counter[str]] = {name: Counter() for name in runners}
            for name in list(runners) * turns:
                pipes[name].send(seconds)
                totals[name].update(pipes[name].recv())
            rows += [{"runner": name, "repeat": repeat, **total} for name, total in totals.items()]
        for pipe, process in zip(pipes.values(), processes, strict=True):
            pipe.send(0)
            process.join()
        return rows
    finally:
        for process in processes:
            process.kill()
