"""Keeping a run's logs, checkpoints and summary in step with one another."""

import platform
import time
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Protocol

from icm import __version__
from icm.config import Settings, settings_to_yaml
from icm.rollout.updates import Update
from icm.runs import visits
from icm.runs.checkpoints import Checkpoints
from icm.runs.events import EventLog
from icm.runs.folder import EPISODES, MODEL_ERRORS, PROGRESS, VISITS, write_summary
from icm.runs.snapshots import Snapshot, take_snapshot
from icm.runs.tables import Table
from icm.system.files import sync

EPISODE_COLUMNS = ("step", "env", "return", "intrinsic_return", "length", "success")
MODEL_ERROR_COLUMNS = ("step", "real_step", "x", "y", "error", "corrected_error")


class Recorded(Protocol):
    settings: Settings

    @property
    def visits(self) -> list[tuple]: ...

    @property
    def model_errors(self) -> Sequence[tuple]: ...

    @property
    def step(self) -> int: ...

    def state_dict(self) -> dict[str, Any]: ...

    def summary(self) -> dict[str, Any]: ...


def package_versions() -> dict[str, str]:
    versions = {"icm": __version__, "python": platform.python_version()}
    for package in ("torch", "gymnasium", "numpy", "numba", "scipy", "tensorboard"):
        try:
            versions[package] = version(package)
        except PackageNotFoundError:
            continue
    return versions


def is_due(every_steps: int, step: int, settings: Settings) -> bool:
    """Whether the update that ended at `step` passed a multiple of `every_steps`, or was the last."""
    passed = step // every_steps > (step - settings.steps_per_update) // every_steps
    return passed or step >= settings.total_steps


class Recorder:
    """Holds a copy of the last finished update's state, so that a run can stop mid-update and lose only that."""

    def __init__(self, folder: Path, trainer: Recorded, earlier_seconds: float) -> None:
        self.folder, self.trainer, self.settings = folder, trainer, trainer.settings
        self.checkpoints = Checkpoints(folder)
        self.checkpoints.set_aside_after(trainer.step)
        self.episodes = Table(folder / EPISODES, EPISODE_COLUMNS, trainer.step)
        self.progress = Table(folder / PROGRESS, ["step"], trainer.step)
        self.events = EventLog(folder, trainer.step)
        self._yaml, self._versions = settings_to_yaml(self.settings), package_versions()
        if trainer.step == 0:
            self.events.add_text(0, "settings", self._yaml)
        self._began = time.perf_counter() - earlier_seconds
        self._summary = trainer.summary()
        self.visits = None
        if "coordinates" in self._summary:
            self.visits = Table(folder / VISITS, visits.COLUMNS, trainer.step, digits=5)
        self.model_errors = None
        if self.settings.adapt.model:
            self.model_errors = Table(folder / MODEL_ERRORS, MODEL_ERROR_COLUMNS, trainer.step, digits=5)
        self._unsaved: tuple[int, Snapshot, float | None] | None = None
        self.write_summary("running")

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    def log(self, update: Update) -> None:
        state = self.trainer.state_dict() | {"settings": self._yaml, "seconds": self.seconds}
        described = zip(update.episodes, update.details, strict=True)
        self.episodes.add_named_rows([dict(zip(EPISODE_COLUMNS, row, strict=True)) | more for row, more in described])
        if self.visits:
            self.visits.add_rows(self.trainer.visits)
        if self.model_errors:
            self.model_errors.add_rows(self.trainer.model_errors)
        self.progress.add_named_row({"step": update.step, **update.metrics})
        self.events.add_scalars(update.step, update.metrics)
        evaluated = self.settings.steps_between_evaluations is not None
        score = update.metrics.get("eval/mean_return") if evaluated else update.mean_return
        self._unsaved, self._summary = (update.step, take_snapshot(state), score), self.trainer.summary()

    def checkpoint_if_due(self, update: Update) -> None:
        # An evaluated policy may be the best, and real episodes are too costly to lose.
        precious = "eval/mean_return" in update.metrics or "adapt/model_error" in update.metrics
        if precious or is_due(self.settings.checkpoint.every_steps, update.step, self.settings):
            self.checkpoint()
            self.write_summary("running")

    def checkpoint(self) -> None:
        """Save the last update that was logged, unless it is saved already."""
        if self._unsaved is not None:
            for log in (self.episodes, self.progress, self.events, self.visits, self.model_errors):
                if log:  # a checkpoint never gets ahead of its logs
                    sync(log.path)
            self.checkpoints.save(*self._unsaved, keep=self.settings.checkpoint.keep)
            self._unsaved = None

    def write_summary(self, status: str, error: str | None = None) -> None:
        summary = {"status": status, **self._summary, "seconds": round(self.seconds, 2), "versions": self._versions}
        write_summary(self.folder, summary | ({"error": error} if error else {}))
