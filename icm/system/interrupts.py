"""Ctrl-C and SIGTERM: both stop the work at once, except while something is being written."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def _handled_by(handler: Callable[..., None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield  # Python delivers signals to the main thread alone
        return
    previous = {number: signal.signal(number, handler) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, old_handler in previous.items():
            signal.signal(number, old_handler or signal.SIG_DFL)


class Interrupts:
    """Turns both signals into KeyboardInterrupt, and remembers them in case other code swallows it."""

    def __init__(self) -> None:
        self._received = False
        self._deferring = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        with _handled_by(self._receive):
            yield

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Hold signals back until the next `check`."""
        self._deferring = True
        try:
            yield
        finally:
            self._deferring = False

    @property
    def received(self) -> bool:
        return self._received

    def check(self) -> None:
        if self._received:
            raise KeyboardInterrupt

    def _receive(self, *_: object) -> None:
        self._received = True
        if not self._deferring:
            raise KeyboardInterrupt
