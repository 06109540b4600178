"""A second thread, for work whose result is the same whenever it is done."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

SWITCH_SECONDS = 1e-4  # by default, each of torch's calls could wait 5 ms for an environment to let go of Python
Result = TypeVar("Result")


class Helper:
    """It does its jobs in order. Outside of `at_work`, each is done at once, by whoever hands it in."""

    def __init__(self) -> None:
        self._thread: ThreadPoolExecutor | None = None

    @property
    def is_at_work(self) -> bool:
        return self._thread is not None

    @contextmanager
    def at_work(self) -> Iterator[None]:
        usual, threads = sys.getswitchinterval(), torch.get_num_threads()
        sys.setswitchinterval(SWITCH_SECONDS)
        self._thread = thread = ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(threads,))
        try:
            yield
        finally:
            self._thread = None
            thread.shutdown(cancel_futures=True)
            sys.setswitchinterval(usual)

    def do(self, job: Callable[[], Result]) -> Future[Result]:
        if self._thread:
            return self._thread.submit(job)
        done: Future[Result] = Future()
        done.set_result(job())
        return done
