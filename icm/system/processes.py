"""Finding and ending the processes that another one started."""

from collections.abc import Iterable
from contextlib import suppress

import psutil


def descendants(process: psutil.Process) -> set[psutil.Process]:
    with suppress(psutil.Error):
        return set(process.children(recursive=True))
    return set()


def kill_all(processes: Iterable[psutil.Process]) -> None:
    """psutil never signals a process that has only inherited the id of one of these."""
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
