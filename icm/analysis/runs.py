"""Finding run folders, and reading what a run has logged so far."""

import json
import os
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from icm.analysis.columns import Columns, read_columns
from icm.config import Settings
from icm.config.secret_values import scrubbed, without_secrets
from icm.envs.making import UNNAMED_FACTORY
from icm.errors import InputError
from icm.saving.folder import CONFIG, EPISODES, PROGRESS, SUMMARY, read_settings, read_summary
from icm.system.paths import user_path

BREAKDOWNS = ("end_reason/", "return/", "info/")
_ORDERLY_ENDS = ("finished", "stopped", "interrupted")
_PROGRESS_COLUMNS = (
    *("reward/min", "reward/max", "reward/trained_abs_mean", "ppo/entropy"),
    *("curiosity/bonus_abs_mean", "curiosity/bonus_clip_fraction", "curiosity/feature_std"),
    *("curiosity/inverse_accuracy", "curiosity/inverse_chance"),
    *("eval/mean_return", "eval/success_rate", "adapt/real_steps", "adapt/corrected_error"),
    *(f"exploration/{name}" for name in ("cells", "first_reward", "first_success", "policy_share")),
    *("judge/return", "judge/success_rate"),
)


@dataclass(frozen=True, eq=False)
class Run:
    folder: Path
    settings: Settings
    summary: dict[str, Any]
    episodes: Columns
    progress: Columns

    @property
    def status(self) -> str:
        # A killed run still says that it is running.
        status = str(self.summary.get("status", "running"))
        return "unfinished" if status == "running" else status

    @cached_property
    def env_name(self) -> str:
        """Its id, unless it shares that with every other run whose factory has no import path."""
        if self.settings.env.id != UNNAMED_FACTORY:
            return self.settings.env.id
        if "factory" in self.summary:
            return str(self.summary["factory"])
        spaces = None  # all that an older run knows of its environment
        with suppress(OSError, ValueError, LookupError, TypeError):
            spaces = json.loads(max(self.folder.glob("checkpoints/step-*/state.json")).read_bytes())["spaces"]
        return f"{UNNAMED_FACTORY} #{zlib.crc32(json.dumps(spaces).encode()):08x}"

    @property
    def findings(self) -> dict[str, Any]:
        """What the default method found in its store as the run ended."""
        return self.summary.get("findings", {})

    def moved_to(self, folder: Path) -> "Run":
        return replace(self, folder=folder)

    @property
    def has_whole_logs(self) -> bool:
        return self.status in _ORDERLY_ENDS

    @property
    def has_account(self) -> bool:
        """The rewards and endings that `adapt` logs are its model's, and would be taken for the task's."""
        return not self.settings.adapt.model

    @property
    def steps(self) -> int:
        return int(max(table["step"][-1] if len(table["step"]) else 0 for table in (self.episodes, self.progress)))

    def logged(self, name: str) -> np.ndarray:
        return self.progress[name][np.isfinite(self.progress[name])]

    def axis_names(self, key: str) -> tuple[str, str]:
        match self.summary.get(key):
            case [x, y]:
                return str(x), str(y)
        return "x", "y"

    @property
    def reports_success(self) -> bool:
        return bool(np.isfinite(self.episodes["success"]).any())

    @property
    def ever_succeeded(self) -> bool:
        return bool((self.episodes["success"] > 0).any())


def read_run(folder: Path) -> Run:
    settings, summary = read_settings(folder), read_summary(folder)
    finished = summary.get("status") in _ORDERLY_ENDS
    episodes = read_columns(folder / EPISODES, ("return", "length", "success"), finished)
    whole = np.isfinite(episodes["return"]) & (episodes["length"] > 0)
    if len(whole) and not whole.any():
        raise InputError(f"{folder / EPISODES} has no numbers under `return` and `length`. Restore those columns.")
    episodes = {name: column[whole] for name, column in episodes.items()}
    progress = read_columns(
        folder / PROGRESS, _PROGRESS_COLUMNS, finished, (*BREAKDOWNS, "ending/", "share/", "score/")
    )
    if "error" in summary:  # as an earlier release wrote it
        summary["error"] = scrubbed(str(summary["error"]), settings)
    return Run(folder, without_secrets(settings), summary, episodes, progress)


def read_runs(folders: Iterable[Path]) -> tuple[list[Run], list[str]]:
    """The runs that can be read, and why each of the others cannot."""
    runs, problems = [], []
    for folder in folders:
        try:
            runs.append(read_run(folder))
        except InputError as error:
            problems.append(str(error))
    return runs, problems


def find_runs(folders: Iterable[Path]) -> list[Path]:
    """Every run in or beneath the folders, once each."""
    found: dict[Path, Path] = {}
    for folder in (user_path(folder) for folder in folders):
        if not folder.is_dir():
            reason = "is a file" if folder.exists() else "does not exist"
            raise InputError(f"{folder} {reason}. Give the folder of a run or of a sweep.")
        if not (runs := _runs_beneath(folder)):
            raise InputError(f"There is no run in or beneath {folder}. Give the --out folder of `train` or `sweep`.")
        for run in runs:
            found.setdefault(run.resolve(), run)
    return list(found.values())


def _runs_beneath(top: Path) -> list[Path]:
    runs, seen = [], set()
    for parent, children, files in os.walk(top, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            children.clear()
            continue
        seen.add(real)
        children[:] = sorted((name for name in children if name[0] != "." and name != "checkpoints"), key=_numerically)
        # A run that died at once has only its settings. With folders beside it, the file is something else's.
        if CONFIG in files and (not children or {SUMMARY, EPISODES, PROGRESS} & set(files)):
            runs.append(Path(parent))
    return runs


def _numerically(name: str) -> list[Any]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]
