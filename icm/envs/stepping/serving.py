"""The life of a worker process. It ends when it is told to, when it is terminated, or when its parent dies."""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import psutil

from icm.envs.stepping.copies import Copies
from icm.errors import IcmError
from icm.system.processes import descendants, kill_all

SECONDS_TO_ANSWER = 2.0  # for a worker that is told to close, and again once it is terminated
SECONDS_TO_CLOSE = 120.0  # for one that has answered, and is closing its environments
SECONDS_BETWEEN_LOOKS = 0.5
CLOSING = "closing"
_PR_SET_PDEATHSIG = 1


class _Terminated(BaseException):
    """Not SystemExit, which counts as a fault of the environment's."""


class _Server:
    def __init__(self, pipe: Connection, pulse: Any) -> None:
        self._pipe, self._pulse, self._parent_id = pipe, pulse, os.getppid()
        self._copies: Copies | None = None
        self._terminated, self._closing = False, threading.Event()

    def serve(self, open_copies: Callable[[], Copies]) -> None:
        """Errors travel as values, to arrive whole."""
        try:
            with suppress(EOFError, ConnectionError, _Terminated):
                signal.signal(signal.SIGTERM, self._terminate)
                threading.Thread(target=self._keep_watch, daemon=True).start()
                try:
                    self._copies = copies = open_copies()
                except IcmError as error:
                    self._answer(error)
                    return
                self._answer((copies.spaces.state_dict(), copies.probe_steps))
                for method, *args in iter(self._pipe.recv, ("close",)):
                    try:
                        self._answer(getattr(copies, method)(*args))
                    except IcmError as error:
                        self._answer(error)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            self._closing.set()
            with suppress(OSError):
                self._pipe.send(CLOSING)
            if self._copies:
                self._copies.close()

    def _answer(self, answer: Any) -> None:
        if self._terminated:  # and the environment swallowed the exception
            raise _Terminated
        self._pipe.send(answer)

    def _terminate(self, *_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        self._terminated = True
        raise _Terminated

    def _keep_watch(self) -> None:
        """Shows the parent that a long replay is moving. Once the parent is dead, does what it would have done."""
        parent = multiprocessing.parent_process()
        while parent and parent.is_alive() and os.getppid() == self._parent_id:
            if self._copies:
                self._pulse.value = hash(tuple(self._copies.call("position")))
            time.sleep(SECONDS_BETWEEN_LOOKS)
        if not self._closing.wait(SECONDS_TO_ANSWER) and sys.platform != "win32":
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        if self._closing.wait(SECONDS_TO_ANSWER):
            if sys.platform == "linux":
                signal.alarm(int(SECONDS_TO_CLOSE) + 1)
            time.sleep(SECONDS_TO_CLOSE)
        kill_all(descendants(psutil.Process()))
        os._exit(1)


def _set_alarm_at_parents_death() -> None:
    """For native code that hangs while it holds the interpreter's lock, so that no thread of ours can run.

    Linux then sends SIGSTKFLT, which nothing else uses. Its handler is C's own `alarm`, whose argument is thus the
    signal's number: 16 seconds later, SIGALRM ends the process.
    """
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        libc.signal(int(signal.SIGSTKFLT), libc.alarm)
        libc.prctl(_PR_SET_PDEATHSIG, int(signal.SIGSTKFLT))


def serve(pipe: Connection, inherited: Sequence[Connection], pulse: Any, open_copies: Callable[[], Copies]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal signals the whole group; the parent decides
    _set_alarm_at_parents_death()
    for end in inherited:
        end.close()
    _Server(pipe, pulse).serve(open_copies)
