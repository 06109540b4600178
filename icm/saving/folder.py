"""Finding, creating and locking a run's folder."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from icm.config import Settings, settings_to_yaml
from icm.config.loading import saved_settings
from icm.config.secret_values import has_secrets
from icm.config.yaml_text import read_yaml_file
from icm.errors import InputError
from icm.system.files import move, unused_path, write_atomically
from icm.system.paths import user_path

CONFIG, SUMMARY, EPISODES, PROGRESS = "config.yaml", "summary.json", "episodes.csv", "progress.csv"
VISITS, MODEL_ERRORS = "visits.csv", "model_errors.csv"
_LOGS = (EPISODES, PROGRESS, VISITS, MODEL_ERRORS, "events.out.tfevents.*", SUMMARY)
_RUN_FILES = (CONFIG, *_LOGS, "checkpoints")


def require_not_of_a_run(file: Path, option: str) -> None:
    """For a file that a command is about to write."""
    if any(map(file.match, (*_RUN_FILES, "checkpoints/step-*/*"))):
        raise InputError(f"The name {file.name} belongs to a run's own file. Give {option} another.")


def require_free(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --out a folder.")
    if taken := [path.name for pattern in _RUN_FILES for path in folder.glob(pattern)]:
        raise InputError(
            f"{folder} already holds a run ({taken[0]} is there). Choose another --out, or continue it with `resume`."
        )
    if seeds := seeds_in(folder):
        raise InputError(
            f"{folder} already holds other seeds ({', '.join(run.name for run in seeds[:5])}). Choose another --out, "
            "or continue them with `resume`."
        )


def seed_folder(folder: Path, seed: int) -> Path:
    return folder / f"seed={seed}"


def is_a_seed(folder: Path) -> bool:
    return bool(re.fullmatch(r"seed=\d+", folder.name))


def seeds_in(folder: Path) -> list[Path]:
    """The runs of `train --seeds`, in order."""
    runs = [config.parent for config in folder.glob(f"seed=*/{CONFIG}") if is_a_seed(config.parent)]
    return sorted(runs, key=lambda run: int(run.name.partition("=")[2]))


def existing_run(folder: str | Path) -> Path:
    path = user_path(folder)
    if not (path / CONFIG).is_file():
        inside = sorted(path.glob(f"*/{CONFIG}"))
        reason = f"has no {CONFIG}" if path.exists() else "does not exist"
        hint = f" Did you mean {inside[-1].parent}?" if inside else ""
        raise InputError(f"{folder} is not a run folder: it {reason}.{hint}")
    return path


def create_folder(out: Path | None, settings: Settings) -> Path:
    """`out`, or a new folder under runs/."""
    name = re.sub(r"[^\w.-]+", "-", settings.env.id).strip("-") + time.strftime("-%Y%m%d-%H%M%S")
    try:
        if out is not None:
            out.mkdir(parents=True, exist_ok=True)
            return out
        Path("runs").mkdir(exist_ok=True)
        for attempt in count(1):
            folder = Path("runs", name if attempt == 1 else f"{name}-{attempt}")
            try:
                folder.mkdir()
            except FileExistsError:
                continue
            break
        return folder
    except OSError as error:
        raise InputError(f"Cannot create {out or 'runs'}: {error.strerror}. Choose another --out.") from error


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system releases the lock when its process ends, however that happens."""
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another process is already writing {folder}. Stop it, or wait for it.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


def set_logs_aside(folder: Path) -> Path:
    aside = unused_path(folder / "earlier-logs")
    aside.mkdir()
    for path in [path for pattern in _LOGS for path in folder.glob(pattern)]:
        move(path, aside / path.name)
    return aside


def read_settings(folder: Path, changes: dict[str, Any] | None = None) -> Settings:
    return saved_settings(read_yaml_file(folder / CONFIG), changes)


def write_settings(folder: Path, settings: Settings) -> None:
    write_atomically(folder / CONFIG, settings_to_yaml(settings).encode(), private=has_secrets(settings))


def read_summary(folder: Path) -> dict[str, Any]:
    """Empty if it is missing or damaged."""
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
    except (OSError, ValueError):
        return {}
    return summary if isinstance(summary, dict) else {}


def write_summary(folder: Path, summary: dict[str, Any]) -> None:
    write_atomically(folder / SUMMARY, (json.dumps(summary, indent=2) + "\n").encode())
