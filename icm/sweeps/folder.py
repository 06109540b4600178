"""A sweep's folder. A trial's run folder appears in it whole, once the trial has ended."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from icm.config import Settings
from icm.config.formats import FORMAT, read_format
from icm.errors import InputError, RunError, one_line
from icm.saving import folder as run_folder
from icm.saving.named_code import named_code
from icm.saving.trust import mark_as_own
from icm.sweeps.labels import value_text
from icm.sweeps.trials import Outcome, Trial, fingerprint, flat_values, shown_values
from icm.system.files import move, sync, write_atomically

FORMAT_VERSION = 2
MANIFEST, OUTCOME, RESULTS, WINNER = "sweep.json", "trial.json", "results.csv", "winner.yaml"
ELSEWHERE = "Undo the change, or choose another --out."


class Ended(NamedTuple):
    settings: Settings
    outcome: Outcome


class SweepFolder:
    """Reads what is there, and changes nothing until it is told to."""

    def __init__(self, path: Path) -> None:
        self.path = path
        is_sweep = (path / MANIFEST).exists()
        runs = sorted(file.parent for file in path.glob(f"[!.]*/{run_folder.CONFIG}"))
        foreign = [run for run in runs if not (run / OUTCOME).exists()]
        if not is_sweep:
            foreign += [path / name for name in (run_folder.CONFIG, RESULTS, WINNER) if (path / name).exists()]
        if foreign:
            raise InputError(f"{foreign[0]} was not written by a sweep. Move it away, or choose another --out.")
        self.search: dict[str, Any] | None = _read_json(path / MANIFEST).get("search") if is_sweep else None
        self.ended = {run.name: Ended(run_folder.read_settings(run), _read_outcome(run / OUTCOME)) for run in runs}

    def kept(self, name: str) -> Outcome | None:
        """The outcome of a trial that need not run again. A failed one does: its cause may have been mended."""
        ended = self.ended.get(name)
        return ended.outcome if ended and ended.outcome.status != "failed" else None

    def require_only(self, trials: Sequence[Trial]) -> None:
        """Refuse to go on if any result here is not one of these trials'."""
        planned = {trial.name: trial.settings for trial in trials}
        for name, (settings, _) in self.ended.items():
            if name in planned and fingerprint(planned[name]) == fingerprint(settings):
                continue
            rivals = [planned[name]] if name in planned else planned.values()
            nearest = min((_differences(settings, rival) for rival in rivals), key=len, default=[])
            reason = f"it has {nearest[0]}" if nearest else "it repeats another, or was renamed"
            raise InputError(
                f"{self.path / name} is not a trial of this sweep as it now stands: {reason}.\n{ELSEWHERE}"
            )

    def write_manifest(self, search: dict[str, Any] | None = None) -> None:
        self.search = search
        self.write(MANIFEST, _json({"settings_format": settings_format_of(self.path), "search": search}))

    def write(self, name: str, content: bytes, private: bool = False) -> None:
        with self._writing():
            write_atomically(self.path / name, content, private)

    def receive(self, trial: Trial, outcome: Outcome, files: Mapping[str, bytes]) -> None:
        arriving, replaced, target = self.path / ".arriving", self.path / ".replaced", self.path / trial.name
        with self._writing():
            for leftover in (arriving, replaced):
                shutil.rmtree(leftover, ignore_errors=True)
            for name, content in {**files, OUTCOME: _json(outcome.model_dump())}.items():
                (arriving / name).parent.mkdir(parents=True, exist_ok=True)
                write_atomically(arriving / name, content)
            run_folder.write_settings(arriving, trial.settings)  # with init_from as it is named on this machine
            mark_as_own(arriving, named_code(trial.settings))
            if not (arriving / run_folder.SUMMARY).exists():  # it failed before its first step, or crashed
                run_folder.write_summary(arriving, {"status": "failed", "steps": 0, "error": outcome.error})
            if trial.name in self.ended:
                move(target, replaced)
            move(arriving, target)
            sync(self.path)
            shutil.rmtree(replaced, ignore_errors=True)
        self.ended[trial.name] = Ended(trial.settings, outcome)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(
                f"Cannot write to {self.path}: {error.strerror}. Mend that, then run this again to do the rest."
            ) from error


def settings_format_of(path: Path | None) -> int:
    """A sweep is finished with the defaults that it began with."""
    if path is None or not (path / MANIFEST).is_file():
        return FORMAT
    return read_format(_read_json(path / MANIFEST).get("settings_format", 1), str(path / MANIFEST))


@contextmanager
def open_folder(path: Path) -> Iterator[SweepFolder]:
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Give --out a folder.")
    with run_folder.locked(run_folder.create_folder(path, Settings())):
        yield SweepFolder(path)


def _differences(old: Settings, new: Settings) -> list[str]:
    before, after = flat_values(old), flat_values(new)
    keys = [key for key in before | after if repr(before.get(key, ...)) != repr(after.get(key, ...))]
    before, after = shown_values(old), shown_values(new)
    return [f"{key}={value_text(before.get(key))[:60]}, not {value_text(after.get(key))[:60]}" for key in keys]


def _json(content: dict[str, Any]) -> bytes:
    return (json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2) + "\n").encode()


def _read_json(file: Path) -> dict[str, Any]:
    try:
        content = json.loads(file.read_bytes())
        newer = content["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise damaged(file, error) from error
    if newer:
        raise InputError(
            f"{file} has format version {content['format_version']}, which is newer than the version "
            f"{FORMAT_VERSION} that this icm reads. Upgrade icm."
        )
    return content


def _read_outcome(file: Path) -> Outcome:
    content = _read_json(file)
    try:
        return Outcome.model_validate(content)
    except ValueError as error:
        raise damaged(file, error) from error


def damaged(file: Path, error: Exception) -> InputError:
    remedy = "Remove its folder, and the trial will run again" if file.name == OUTCOME else "Choose another --out"
    return InputError(f"{file} is damaged ({one_line(error)[:80]}). {remedy}.")
