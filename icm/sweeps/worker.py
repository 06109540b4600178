"""One trial on a Ray worker: the same run as `train`, in a scratch folder whose files go back to the sweep."""

import json
import logging
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from statistics import fmean
from typing import Any

import ray

from icm.config.secret_values import scrubbed
from icm.errors import IcmError, one_line
from icm.rollout.updates import Update
from icm.saving.folder import SUMMARY
from icm.sweeps.own_modules import checksums, named_modules, own_modules
from icm.sweeps.trials import PRUNING_POINTS, Outcome, Pruning, Trial
from icm.sweeps.workplace import Files, Workplace, read_files
from icm.system.imports import import_module

TRACEBACK = "traceback.txt"
SECONDS_BETWEEN_POSTS = 1.0


class Board:
    """A Ray actor, on which workers post how far their trials are."""

    def __init__(self) -> None:
        self._shares: dict[str, float] = {}

    def post(self, name: str, share: float) -> None:
        self._shares[name] = share

    def take(self) -> dict[str, float]:
        shares, self._shares = self._shares, {}
        return shares


class _Watcher:
    """The run's callback. It keeps the scores, posts progress, and stops a run that is pruned."""

    def __init__(self, trial: Trial, board: Any) -> None:
        self._trial, self._board = trial, board
        self._returns: list[float] = []
        self._points_passed, self._posted = 0, 0.0
        self.pruned = False
        self.pruning_scores: dict[int, float] = {}

    def __call__(self, update: Update) -> bool:
        share = update.step / update.total_steps
        if update.mean_return is not None:
            self._returns.append(update.mean_return)
        if time.monotonic() - self._posted > SECONDS_BETWEEN_POSTS:
            self._posted = time.monotonic()
            self._board.post.remote(self._trial.name, share)
        self.pruned = bool(self._trial.pruning and self._is_pruned(self._trial.pruning, share))
        return not self.pruned

    def scores(self) -> dict[str, float]:
        return {"final_return": self._returns[-1], "average_return": fmean(self._returns)} if self._returns else {}

    def _is_pruned(self, pruning: Pruning, share: float) -> bool:
        earlier, self._points_passed = self._points_passed, sum(share >= point for point in PRUNING_POINTS)
        if self._points_passed == earlier or share >= 1 or not self._returns:
            return False
        point, score = self._points_passed - 1, self.scores()[pruning.metric]
        self.pruning_scores[point] = score
        pruning.candidate.report(score, point)
        return pruning.candidate.should_prune()


def run_trial(trial: Trial, workplace: Workplace, board: Any) -> tuple[Outcome, Files]:
    context, watcher = ray.get_runtime_context(), _Watcher(trial, board)
    status, error, code, files = "finished", None, None, {}
    # Under Ray's own folder, so that what a killed worker leaves is removed along with that.
    with tempfile.TemporaryDirectory(prefix="trial-", dir=context.get_temp_dir()) as scratch, _warnings() as records:
        run = Path(scratch, "run")
        try:
            with workplace.entered(trial.settings, Path(scratch)) as settings:
                for name in named_modules(settings):
                    import_module(name)
                code = checksums(own_modules(named_modules(settings)))  # now, since the user may edit meanwhile
                from icm.api import start_run  # here, so that the sweep's own process does without torch

                start_run(settings, run, workplace.factory, callback=watcher, home=workplace.out / trial.name)
        except (Exception, SystemExit) as failure:
            status, error = "failed", str(failure) if isinstance(failure, IcmError) else one_line(failure)
            files[TRACEBACK] = scrubbed(traceback.format_exc(), trial.settings).encode(errors="replace")
        files |= read_files(run, (path for path in run.rglob("*") if not path.name.startswith(".")))
        warnings = [scrubbed(record.getMessage(), trial.settings) for record in records]
    summary = json.loads(files.get(SUMMARY, b"{}"))
    outcome = {
        "status": "pruned" if status == "finished" and watcher.pruned else status,
        "error": error and scrubbed(error, trial.settings),
        "warnings": warnings,
        "pruning_scores": watcher.pruning_scores,
        "modules_sha256": code,
        "node": context.get_node_id(),
        **{key: summary.get(key) for key in ("steps", "seconds", "weights_sha256")},
        **watcher.scores(),
    }
    return Outcome.model_validate(outcome), files


@contextmanager
def _warnings() -> Iterator[list[logging.LogRecord]]:
    """What `train` would have told the user."""
    handler, log = BufferingHandler(capacity=1000), logging.getLogger("icm")
    handler.setLevel(logging.WARNING)
    log.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        log.removeHandler(handler)
