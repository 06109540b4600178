"""Runs that differ in their seed, each in a process of its own on this machine. It needs no Ray."""

import logging
import multiprocessing
import os
from collections.abc import Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple, cast

from icm.api import open_run, resume_run
from icm.config import Settings
from icm.config.loading import require_saveable
from icm.errors import IcmError, RunError, one_line
from icm.logs.trackers import require_trackers
from icm.rollout.updates import Update
from icm.runs.status import Status
from icm.saving import folder as run_folder
from icm.saving.named_code import named_code
from icm.saving.trust import mark_as_own
from icm.system.interrupts import Interrupts
from icm.system.resources import SHARE_OF_CORES, usable_cores

SECONDS_BETWEEN_POSTS = 0.5


class Progress(NamedTuple):
    share: float
    line: str


class Ended(NamedTuple):
    error: IcmError | None


News = Progress | Ended | str  # a text is a warning


def lay_out(settings: Settings, count: int, out: Path | None) -> Path:
    """A folder with each run's settings, from which `resume` starts it. First, they must have proved to work."""
    require_saveable(settings)
    require_trackers(settings)
    if out is not None:
        run_folder.require_free(out)
    each = [type(settings).model_validate(dict(settings) | {"seed": settings.seed + place}) for place in range(count)]
    with open_run(settings, None) as learner:
        learner.start()
    top = run_folder.create_folder(out, settings)
    for own in each:
        folder = run_folder.create_folder(run_folder.seed_folder(top, own.seed), own)
        mark_as_own(folder, named_code(own))
        run_folder.write_settings(folder, own)
    return top


def run_side_by_side(folders: Sequence[Path], at_once: int, steps: Any) -> Generator[tuple[Path, News]]:
    """However it ends, the runs that are under way are stopped, and have saved their last update."""
    context, waiting, interrupts = multiprocessing.get_context("spawn"), list(folders), Interrupts()
    running: dict[Connection, tuple[Path, BaseProcess]] = {}
    cores = max(usable_cores() // at_once, 1)
    with interrupts.watching():
        try:
            while waiting or running:
                with interrupts.deferred():
                    while waiting and len(running) < at_once:
                        ours, theirs = context.Pipe(duplex=False)
                        process: BaseProcess = context.Process(target=_train, args=(waiting[0], steps, cores, theirs))
                        process.start()
                        theirs.close()
                        running[ours] = waiting.pop(0), process
                interrupts.check()
                for pipe in cast("list[Connection]", wait(list(running))):
                    folder, process = running[pipe]
                    news = _next_news(pipe, process)
                    if isinstance(news, Ended):
                        process.join()
                        del running[pipe]
                    yield folder, news
        finally:
            with interrupts.deferred():
                for pipe, (_, process) in running.items():
                    process.terminate()
                    pipe.close()
                for _, process in running.values():
                    process.join()


def _next_news(pipe: Connection, process: BaseProcess) -> News:
    try:
        return pipe.recv()
    except EOFError:
        process.join()
        return Ended(RunError(f"Its process died, with exit code {process.exitcode}."))


class _Reporter(logging.Handler):
    def __init__(self, pipe: Connection) -> None:
        super().__init__(logging.WARNING)
        self._pipe, self._is_heard = pipe, True
        self.status: Status

    def emit(self, record: logging.LogRecord) -> None:
        self.post(record.getMessage())

    def post(self, news: News) -> None:
        try:
            self._pipe.send(news)
        except OSError:
            self._is_heard = False

    def note(self, update: Update) -> bool:
        """The run stops once nobody listens."""
        if self.status.is_due(update, SECONDS_BETWEEN_POSTS):
            self.post(Progress(self.status.share(update), self.status.line(update)))
        return self._is_heard


def _train(folder: Path, steps: Any, cores: int, pipe: Connection) -> None:
    os.environ[SHARE_OF_CORES] = str(cores)
    if hasattr(os, "setpgrp"):
        os.setpgrp()  # a terminal's Ctrl-C then reaches the parent alone, which passes it on once
    reporter, error = _Reporter(pipe), None
    logging.getLogger("icm").addHandler(reporter)
    with suppress(KeyboardInterrupt):
        try:
            resume_run(
                folder, steps, None, reporter.note, lambda _, learner: setattr(reporter, "status", Status(learner))
            )
        except Exception as failure:
            error = failure if isinstance(failure, IcmError) else RunError(one_line(failure))
        reporter.post(Ended(error))
