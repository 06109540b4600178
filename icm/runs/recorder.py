"""Keeping a run's logs, checkpoints and summary in step with one another."""

import logging
import platform
import time
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from icm import __version__
from icm.config import settings_to_yaml
from icm.config.secret_values import scrubbed, without_secrets
from icm.experience.ring import Ring
from icm.logs.events import EventLog
from icm.logs.tables import Table
from icm.logs.trackers import Tracker
from icm.rollout.updates import Update
from icm.runs.learner import Learner
from icm.saving.checkpoints import Checkpoints
from icm.saving.experience_files import ExperienceFiles
from icm.saving.folder import EPISODES, PROGRESS, read_summary, write_settings, write_summary
from icm.saving.snapshots import Snapshot, take_snapshot
from icm.system.files import sync

EPISODE_COLUMNS = ("step", "env", "return", "intrinsic_return", "length", "success")

log = logging.getLogger(__name__)


def package_versions() -> dict[str, str]:
    versions = {"icm": __version__, "python": platform.python_version()}
    for package in ("torch", "gymnasium", "numpy", "numba", "scipy", "tensorboard"):
        try:
            versions[package] = version(package)
        except PackageNotFoundError:
            continue
    return versions


def _overview(update: Update) -> dict[str, float]:
    """A few curves once more, under names that TensorBoard sorts to the top."""
    curves = {"1_success_rate": update.success_rate, "2_return": update.mean_return}
    curves |= {f"3_agent_{name}": update.metrics.get(f"judge/{name}") for name in ("success_rate", "return")}
    for kind, title in (("ending/", "4_ended_by_"), ("share/", "5_steps_to_")):
        curves |= {tag.replace(kind, title): value for tag, value in update.metrics.items() if tag.startswith(kind)}
    return {f"0_overview/{name}": value for name, value in curves.items() if value is not None}


class Recorder:
    """Holds a copy of the last finished update's state, so that a run can stop mid-update and lose only that."""

    def __init__(self, folder: Path, learner: Learner, earlier_seconds: float, factory: str | None) -> None:
        """`factory` names an environment that the settings cannot."""
        self.folder, self.learner, self.settings = folder, learner, learner.settings
        self._origin = {"factory": factory} if factory else {}
        self._carried_state = read_summary(folder).get("carried_state")
        self._has_seen_success = False
        step = learner.progress.step
        self.checkpoints = Checkpoints(folder)
        self.checkpoints.set_aside_after(step)
        self._experience = ExperienceFiles(folder)
        self._experience.go_on_from(self._rings)
        self.episodes = Table(folder / EPISODES, EPISODE_COLUMNS, step)
        self.progress = Table(folder / PROGRESS, ["step"], step)
        self.events = EventLog(folder, step)
        self._yaml, self._versions = settings_to_yaml(without_secrets(self.settings)), package_versions()
        if step == 0:
            self.events.add_text(0, "settings", self._yaml)
        self._began = time.perf_counter() - earlier_seconds
        self._summary = learner.summary()
        self.tables = {
            name: Table(folder / name, columns, step, digits=5) for name, columns in learner.table_columns.items()
        }
        self._unsaved: tuple[int, Snapshot, float | None] | None = None
        self.write_summary("running")
        self._trackers = [Tracker(name, folder, self.settings) for name in dict.fromkeys(self.settings.trackers)]

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    @property
    def _rings(self) -> dict[str, Ring]:
        return self.learner.experience.rings if self.learner.experience else {}

    def log(self, update: Update) -> None:
        if self.learner.settings is not self.settings:  # what `auto` came to, so that the saved config repeats the run
            self.settings = self.learner.settings
            self._yaml = settings_to_yaml(without_secrets(self.settings))
            write_settings(self.folder, self.settings)
        state = self.learner.state_dict() | {"settings": self._yaml, "seconds": self.seconds} | self._origin
        if update.success_rate is not None and not self._has_seen_success:
            self._has_seen_success = True
            self.episodes.fill_empty_cells("success", False)  # a flag may be reported only when it is true
        described = zip(update.episodes, update.details, strict=True)
        self.episodes.add_named_rows([dict(zip(EPISODE_COLUMNS, row, strict=True)) | more for row, more in described])
        for name, rows in self.learner.table_rows.items():
            self.tables[name].add_rows(rows)
        self.progress.add_named_row({"step": update.step, **update.metrics})
        self.events.add_scalars(update.step, _overview(update) | update.metrics)
        for tracker in self._trackers:
            tracker.add(update.step, update.metrics)
        self._experience.note(self._rings)
        evaluated = self.settings.steps_between_evaluations is not None
        score = update.metrics.get("eval/mean_return") if evaluated else update.mean_return
        self._unsaved, self._summary = (update.step, take_snapshot(state), score), self.learner.summary()

    def checkpoint(self) -> None:
        """Save the last update that was logged, unless it is saved already."""
        if self._unsaved is not None:
            for path in [
                self.folder,
                self.events.path,
                *(one.path for one in (self.episodes, self.progress, *self.tables.values())),
            ]:
                sync(path)  # a checkpoint never gets ahead of its logs
            self._experience.save()
            self.checkpoints.save(*self._unsaved, keep=self.settings.checkpoint.keep)
            self._experience.remove_before(self.checkpoints.first_rows(self.settings.checkpoint.keep))
            self._unsaved = None

    def note_carried_state(self) -> str | None:
        """Once training is over, since it resets the environment, which hardware is spared."""
        if not self.settings.adapt.model and self.settings.env.cost != "hardware":
            self._carried_state = self.learner.envs.call_one(0, "carried_state") or self._carried_state
        if self._carried_state:
            log.warning(
                "The environment carries state between episodes (%s). This run's figures are of it as training left "
                "it. `evaluate` and `resume` start from a fresh copy, so a curriculum is back at its first level.",
                self._carried_state,
            )
        return self._carried_state

    def note_findings(self) -> None:
        if findings := self.learner.findings():
            self._summary = self._summary | {"findings": findings}

    def finish_trackers(self, status: str) -> None:
        while self._trackers:
            self._trackers.pop().finish(status)

    def write_summary(self, status: str, error: str | None = None) -> None:
        summary = {"status": status, **self._summary, "seconds": round(self.seconds, 2), "versions": self._versions}
        if self._carried_state:
            summary["carried_state"] = self._carried_state
        write_summary(
            self.folder, summary | self._origin | ({"error": scrubbed(error, self.settings)} if error else {})
        )
