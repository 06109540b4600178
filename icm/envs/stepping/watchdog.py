"""Noticing a worker that is waited for and gets nowhere. It is a thread, since the wait may be inside a pipe."""

import logging
import threading
from collections.abc import Hashable, Sequence
from typing import Protocol

from icm.envs.stepping.serving import SECONDS_BETWEEN_LOOKS, SECONDS_TO_ANSWER

SECONDS_TO_WARN = 30.0
SECONDS_SUSPENDED = 10.0
SLOWEST_TIMES = 10  # an environment that has once been slow gets that many times as long

log = logging.getLogger(__name__)


class Watched(Protocol):
    first: int
    is_ready: bool

    def awaited_at(self) -> Hashable | None:
        """A value that changes as it works, or None while nobody waits for it."""

    def is_suspended(self) -> bool: ...

    def give_up(self, cause: str) -> None: ...

    def kill(self) -> None: ...


class Watchdog:
    """It counts its own looks, and reads no clock, so Ctrl-Z or a laptop's sleep freezes nobody."""

    def __init__(self, workers: Sequence[Watched], timeout: float | None) -> None:
        self._workers, self._timeout, self._slowest = workers, timeout, 0.0
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        if timeout:
            self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        if self._timeout:
            self._thread.join()

    def _watch(self) -> None:
        before, idle, suspended = None, 0.0, 0.0
        while not self._stopped.wait(SECONDS_BETWEEN_LOOKS):
            now = next(((one, at) for one in self._workers if (at := one.awaited_at()) is not None), None)
            if now is None or now != before:
                before, self._slowest, idle, suspended = now, max(self._slowest, idle), 0.0, 0.0
                continue
            worker, idle = now[0], idle + SECONDS_BETWEEN_LOOKS
            suspended = suspended + SECONDS_BETWEEN_LOOKS if worker.is_suspended() else 0.0
            if cause := self._verdict(worker, idle, suspended):
                worker.give_up(cause)
                if not self._stopped.wait(SECONDS_TO_ANSWER) and worker.awaited_at() is not None:
                    worker.kill()
            elif idle == SECONDS_TO_WARN > self._slowest:
                log.warning("The worker process of environment %d has been busy for %g s.", worker.first, idle)

    def _verdict(self, worker: Watched, idle: float, suspended: float) -> str | None:
        assert self._timeout
        if suspended >= min(SECONDS_SUSPENDED, self._timeout):
            return f"it was suspended, as by SIGSTOP, for {suspended:g} s."
        # A simulator may download or compile something as it starts.
        if idle >= max(self._timeout * (1 if worker.is_ready else SLOWEST_TIMES), SLOWEST_TIMES * self._slowest):
            return f"it finished no step or reset in {idle:g} s. If it is only slow, raise env.worker_timeout."
        return None
