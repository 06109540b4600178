"""Environments in worker processes, a group of `Copies` in each."""

import multiprocessing
import signal
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pickle import UnpicklingError
from typing import Any

import gymnasium as gym
import psutil
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector.utils import CloudpickleWrapper

from icm.config.settings import EnvSettings
from icm.envs.making import EnvFactory
from icm.envs.stepping.copies import Copies
from icm.envs.stepping.groups import Groups
from icm.envs.stepping.serving import CLOSING, SECONDS_TO_ANSWER, SECONDS_TO_CLOSE, serve
from icm.envs.stepping.watchdog import Watchdog
from icm.errors import EnvError, IcmError, InputError, one_line
from icm.system.processes import descendants, kill_all


class Workers(Groups["_Worker"]):
    def __init__(self, processes: int, settings: EnvSettings, seeds: int, factory: EnvFactory | None) -> None:
        super().__init__(processes, settings)
        self._watchdog: Watchdog | None = None
        spec = None if factory else gym.registry.get(settings.id)
        try:
            for indices in self._indices:
                open_copies = partial(_open_copies, spec, indices, settings, seeds, factory)
                self._workers.append(_Worker(indices[0], open_copies, self._workers))
            self._watchdog = Watchdog(self._workers, settings.worker_timeout)  # after the forks, as it is a thread
            self._meet_workers()
            for worker in self._workers:
                worker.is_ready = True
                worker.note_children()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        workers, self._workers = self._workers, []
        try:
            if self._watchdog:
                self._watchdog.stop()
            for worker in workers:
                worker.note_children()
                worker.ask_to_close()
            if deaf := _not_closing(workers):  # they are stuck in a step, which a signal may interrupt
                for worker in deaf:
                    worker.terminate()
                for worker in _not_closing(deaf):
                    worker.kill()
            deadline = time.monotonic() + SECONDS_TO_CLOSE
            for worker in workers:
                worker.process.join(max(0.0, deadline - time.monotonic()))
        finally:
            for worker in workers:
                worker.kill()
                worker.process.join()
                worker.pipe.close()


class _Worker:
    """The parent's end of one process. `first` is the index of its first environment."""

    def __init__(self, first: int, open_copies: Callable[[], Copies], earlier: Sequence["_Worker"]) -> None:
        self.first, self.is_ready, self._closing = first, False, False
        self._pulse = multiprocessing.RawValue("q", 0)
        self._waits, self._awaited, self._in_message = 0, False, False
        self._frozen: str | None = None  # why it was given up on
        self._children: set[psutil.Process] = set()
        self.pipe, theirs = multiprocessing.Pipe()
        # A forked child must close its copies of our ends, or nobody would notice our death.
        inherited = [worker.pipe for worker in (*earlier, self)] if multiprocessing.get_start_method() == "fork" else []
        # Not a daemon, which may not start processes of its own, as some simulators do.
        self.process = multiprocessing.Process(
            target=serve, args=(theirs, inherited, self._pulse, CloudpickleWrapper(open_copies)), daemon=False
        )
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # fork beside idle threads
                self.process.start()
        except (TypeError, AttributeError) as error:
            raise InputError(
                f"The environment's factory cannot be sent to a worker process ({one_line(error)}). "
                "Build what it needs inside the factory."
            ) from error
        finally:
            theirs.close()
        self._handle = psutil.Process(self.process.pid)

    def send(self, *message: Any) -> None:
        self._waits, self._awaited = self._waits + 1, True
        self._in_message = True
        with suppress(OSError):  # `receive` says why it is gone
            self.pipe.send(message)
        self._awaited = self._in_message = False

    def receive(self) -> Any:
        self._waits, self._awaited = self._waits + 1, True
        try:
            while not self.pipe.poll(1.0):
                if not self.process.is_alive():  # a child of its own may hold the pipe open
                    raise EOFError
            self._in_message = True
            answer, self._in_message = self.pipe.recv(), False
        except (EOFError, OSError, UnpicklingError) as error:
            raise self._death() from error
        finally:
            self._awaited = False
        if isinstance(answer, str) and answer == CLOSING:
            self._closing = True
            raise self._death()
        if isinstance(answer, IcmError):
            raise answer
        return answer

    def awaited_at(self) -> tuple[int, int] | None:
        return (self._waits, self._pulse.value) if self._awaited else None

    def is_suspended(self) -> bool:
        with suppress(psutil.Error):
            return self._handle.status() == psutil.STATUS_STOPPED
        return False

    def note_children(self) -> None:
        """A simulator's own processes cannot be traced to a worker that has died."""
        self._children |= descendants(self._handle)

    def ask_to_close(self) -> None:
        with suppress(psutil.Error):
            self._handle.resume()
        if not self._in_message:
            self.send("close")

    def terminate(self) -> None:
        with suppress(psutil.Error):
            self._handle.terminate()
            self._handle.resume()

    def give_up(self, cause: str) -> None:
        self._frozen = cause
        self.terminate()

    def kill(self) -> None:
        """With what it started, unless it has closed its environments and ended."""
        if self.process.exitcode != 0:
            self.note_children()
            kill_all([self._handle, *self._children])

    def has_begun_closing(self, deadline: float) -> bool:
        if self._in_message:  # an interrupt left half of a message in the pipe, which is now of no use
            self.pipe.close()
            self.terminate()
            return True
        try:
            while not self._closing and self.pipe.poll(max(0.0, deadline - time.monotonic())):
                self._closing = isinstance(answer := self.pipe.recv(), str) and answer == CLOSING
        except Exception:  # it is gone
            return True
        return self._closing

    def _death(self) -> EnvError:
        if self._frozen:
            return EnvError(f"The worker process of environment {self.first} froze: {self._frozen}")
        self.process.join(1.0)
        code = self.process.exitcode
        if self._closing and not code:
            cause = "terminated by SIGTERM"
        else:
            cause = f"killed by {signal.Signals(-code).name}" if code and code < 0 else f"exit code {code}"
        return EnvError(
            f"The worker process of environment {self.first} died ({cause}). "
            "To see why, run with env.subprocesses=false."
        )


def _not_closing(workers: Sequence[_Worker]) -> list[_Worker]:
    deadline = time.monotonic() + SECONDS_TO_ANSWER
    return [worker for worker in workers if not worker.has_begun_closing(deadline)]


def _open_copies(
    spec: EnvSpec | None, indices: range, settings: EnvSettings, seeds: int, factory: EnvFactory | None
) -> Copies:
    if spec:  # a worker that was not forked has not seen the script or the notebook register it
        gym.registry.setdefault(spec.id, spec)
    return Copies(indices, settings, seeds, factory)
