"""One display for all of a sweep's trials: a live bar on a terminal, plain lines elsewhere."""

import datetime
import logging
import sys
import time
from collections.abc import Sequence

from rich.progress import Progress

from icm.sweeps.trials import Outcome, Trial
from icm.system.bars import terminal_bars
from icm.system.notebooks import NotebookBar, in_notebook

SECONDS_BETWEEN_LINES = 15.0

log = logging.getLogger(__name__)


class Display:
    def __init__(self, kept: int, remaining: int, cores: int, prunes: bool) -> None:
        self._kept, self._ended, self._failed = kept, 0, 0
        self._began = self._last_line = time.monotonic()
        self._warned: set[str] = set()
        self._bar: Progress | None = None
        earlier = f"; {kept} done already" if kept else ""
        self._say(f"Running {'up to ' if prunes else ''}{remaining} trial(s) on {cores} core(s){earlier}")
        self._inline = NotebookBar("Starting") if in_notebook() else None
        if sys.stderr.isatty():
            self._bar = terminal_bars(transient=True)
            self._bar.add_task("starting", total=1)
            self._bar.start()

    def show(self, remaining: int, shares: Sequence[float]) -> None:
        """`remaining` counts the trials in flight, whose progress is in `shares`."""
        now, done = time.monotonic(), self._kept + self._ended
        line = f"{done}/{done + remaining} trials  {sum(share > 0 for share in shares)} training"
        if self._failed:
            line += f"  {self._failed} failed"
        if worked := self._ended + sum(shares):
            left = (now - self._began) / worked * (remaining - sum(shares))
            line += f"  {datetime.timedelta(seconds=round(left))} left" if worked > 0.1 else ""
        share = (done + sum(shares)) / max(1, done + remaining)
        if self._inline:
            self._inline.show(line, share)
        elif self._bar:
            self._bar.update(self._bar.task_ids[0], completed=share, description=line, refresh=True)
        elif now - self._last_line > SECONDS_BETWEEN_LINES:
            self._say(line)

    def ended(self, trial: Trial, outcome: Outcome, remaining: int) -> None:
        self._ended += 1
        self._failed += outcome.status == "failed"
        for warning in outcome.warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                log.warning("%s", warning)
        if (self._bar or self._inline) and outcome.status != "failed":
            return
        score = "no episode ended" if outcome.final_return is None else f"return {outcome.final_return:.5g}"
        done = self._kept + self._ended
        self._say(f"[{done}/{done + remaining}] {trial.name} {outcome.status}: {outcome.error or score}")

    def close(self) -> None:
        if self._bar:
            self._bar.stop()

    def _say(self, line: str) -> None:
        self._last_line = time.monotonic()
        print(line, file=sys.stderr, flush=True)
