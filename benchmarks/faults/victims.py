"""Commands for the fault benchmark to kill: the real command line, in a forked process with a group of its own."""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from icm.cli import main as command_line

Row = dict[str, Any]


def launch(arguments: Iterable[object], log: Path, prepare: Callable[[], object] = lambda: None) -> Any:
    def live() -> None:
        os.setpgid(0, 0)
        descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(descriptor, 1)
        os.dup2(descriptor, 2)
        prepare()
        command_line([str(argument) for argument in arguments])

    process = multiprocessing.get_context("fork").Process(target=live)
    process.start()
    return process


def wait_for(condition: Callable[[], object], process: Any, pause: float = 0.0005) -> None:
    while process.is_alive() and not condition():
        time.sleep(pause)


def left_behind(processes: Iterable[psutil.Process], seconds: float) -> int:
    """How many are still alive after so long. They are then killed."""
    alive, deadline = list(processes), time.monotonic() + seconds
    while (alive := list(filter(_is_alive, alive))) and time.monotonic() < deadline:
        time.sleep(0.02)
    for process in alive:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    return len(alive)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
