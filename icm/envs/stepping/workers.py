"""Environments in worker processes, a group of `Copies` in each."""

import multiprocessing
import signal
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from multiprocessing.connection import Connection
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector.utils import CloudpickleWrapper

from icm.config.settings import EnvSettings
from icm.envs.making import EnvFactory
from icm.envs.spaces.observations import Packed
from icm.envs.spaces.spaces import Spaces
from icm.envs.stepping.copies import Copies, Envs
from icm.envs.stepping.episodes import Note
from icm.errors import EnvError, IcmError, InputError, one_line

SECONDS_TO_ANSWER = 2.0  # for a worker that is told to close, and again once it is terminated
SECONDS_TO_CLOSE = 120.0  # for one that has answered, and is closing its environments
_CLOSING = "closing"


class Workers(Envs):
    def __init__(self, processes: int, settings: EnvSettings, seeds: int, factory: EnvFactory | None) -> None:
        self._size = -(-settings.num_envs // processes)  # of a group; the last may be smaller
        self.settings = settings
        self._workers: list[_Worker] = []
        spec = None if factory else gym.registry.get(settings.id)
        try:
            for first in range(0, settings.num_envs, self._size):
                indices = range(settings.num_envs)[first : first + self._size]
                open_copies = partial(_open_copies, spec, indices, settings, seeds, factory)
                self._workers.append(_Worker(first, open_copies, self._workers))
            states, probe_steps = zip(*(worker.receive() for worker in self._workers), strict=True)
            self.spaces, self.probe_steps = Spaces.from_state(states[0]), sum(probe_steps)
            for state in states[1:]:
                Spaces.from_state(state).require_same_as(self.spaces, "The first copy")
        except BaseException:
            self.close()
            raise

    def step(self, actions: np.ndarray) -> tuple[Packed, Any, Sequence[Note]]:
        for worker in self._workers:
            worker.send("step", actions[worker.first : worker.first + self._size])
        obs, rewards, notes = zip(*self._answers(), strict=True)
        joined = {name: np.concatenate([group[name] for group in obs]) for name in obs[0]}
        return joined, [*chain(*rewards)], [*chain(*notes)]

    def call(self, method: str, *args: Any) -> list[Any]:
        for worker in self._workers:
            worker.send("call", method, *args)
        return [*chain(*self._answers())]

    def call_one(self, index: int, method: str, *args: Any) -> Any:
        worker = self._workers[index // self._size]
        worker.send("call_one", index, method, *args)
        return worker.receive()

    def close(self) -> None:
        workers, self._workers = self._workers, []
        try:
            for worker in workers:
                worker.send("close")
            if deaf := _not_closing(workers):  # they are stuck in a step, which a signal may interrupt
                for worker in deaf:
                    worker.process.terminate()
                for worker in _not_closing(deaf):
                    worker.process.kill()
            deadline = time.monotonic() + SECONDS_TO_CLOSE
            for worker in workers:
                worker.process.join(max(0.0, deadline - time.monotonic()))
        finally:
            for worker in workers:
                worker.process.kill()
                worker.process.join()
                worker.pipe.close()

    def _answers(self) -> list[Any]:
        return [worker.receive() for worker in self._workers]


class _Worker:
    """The parent's end of one process. `first` is the index of its first environment."""

    def __init__(self, first: int, open_copies: Callable[[], Copies], earlier: Sequence["_Worker"]) -> None:
        self.first, self._closing = first, False
        self.pipe, theirs = multiprocessing.Pipe()
        # A forked child must close its copies of our ends, or nobody would notice our death.
        inherited = [worker.pipe for worker in (*earlier, self)] if multiprocessing.get_start_method() == "fork" else []
        # Not a daemon, which may not start processes of its own, as some simulators do.
        self.process = multiprocessing.Process(
            target=_serve, args=(theirs, inherited, CloudpickleWrapper(open_copies)), daemon=False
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

    def send(self, *message: Any) -> None:
        with suppress(OSError):  # `receive` says why it is gone
            self.pipe.send(message)

    def receive(self) -> Any:
        try:
            while not self.pipe.poll(1.0):
                if not self.process.is_alive():  # a child of its own may hold the pipe open
                    raise EOFError
            answer = self.pipe.recv()
        except (EOFError, OSError) as error:
            raise self._death() from error
        if isinstance(answer, str) and answer == _CLOSING:
            self._closing = True
            raise self._death()
        if isinstance(answer, IcmError):
            raise answer
        return answer

    def has_begun_closing(self, deadline: float) -> bool:
        try:
            while not self._closing and self.pipe.poll(max(0.0, deadline - time.monotonic())):
                self._closing = isinstance(answer := self.pipe.recv(), str) and answer == _CLOSING
        except Exception:  # it is gone, or an interrupt left half of an answer in the pipe
            return True
        return self._closing

    def _death(self) -> EnvError:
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


class _Terminated(BaseException):
    """Not SystemExit, which counts as a fault of the environment's."""


def _terminate(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise _Terminated


def _serve(pipe: Connection, inherited: Sequence[Connection], open_copies: Callable[[], Copies]) -> None:
    """A worker's life. Errors travel as values, to arrive whole."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal signals the whole group; the parent decides
    signal.signal(signal.SIGTERM, _terminate)
    for end in inherited:
        end.close()
    copies = None
    try:
        with suppress(EOFError, ConnectionError, _Terminated):
            try:
                copies = open_copies()
            except IcmError as error:
                pipe.send(error)
                return
            pipe.send((copies.spaces.state_dict(), copies.probe_steps))
            for method, *args in iter(pipe.recv, ("close",)):
                try:
                    pipe.send(getattr(copies, method)(*args))
                except IcmError as error:
                    pipe.send(error)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        with suppress(OSError):
            pipe.send(_CLOSING)
        if copies:
            copies.close()
