"""Checkpoints on disk: a folder for each, which appears whole or not at all. docs/runs.md has the format."""

import hashlib
import json
import logging
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.numpy

from icm.errors import InputError, RunError
from icm.saving.migrations import migrated
from icm.saving.scoring import saved_score_kind
from icm.saving.snapshots import Snapshot, restore_snapshot
from icm.system.files import move, sync, write_atomically

FORMAT_VERSION = 3
MANIFEST, STATE, TENSORS = "manifest.json", "state.json", "tensors.safetensors"

log = logging.getLogger(__name__)


class Damaged(RunError):
    pass


class Checkpoints:
    def __init__(self, run_folder: Path) -> None:
        self.folder = run_folder / "checkpoints"

    def paths(self) -> list[Path]:
        """Newest first."""
        found = [path for path in self.folder.glob("step-*") if re.fullmatch(r"step-\d+", path.name)]
        return sorted(found, key=step_of, reverse=True)

    def save(self, step: int, snapshot: Snapshot, score: float | None, keep: int) -> None:
        """Write one, and only then remove all but the newest `keep` and the best by each kind of score."""
        files = {STATE: json.dumps(snapshot.data).encode(), TENSORS: safetensors.numpy.save(snapshot.arrays)}
        manifest = {
            "format_version": FORMAT_VERSION,
            "step": step,
            "score": score,
            "score_kind": saved_score_kind(snapshot.data["settings"]),
            "sha256": {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
        }
        unfinished = self._cleared(".unfinished")
        try:
            unfinished.mkdir(parents=True)
            for name, content in (files | {MANIFEST: json.dumps(manifest, indent=2).encode()}).items():
                write_atomically(unfinished / name, content)
            sync(unfinished)
            move(unfinished, self.folder / f"step-{step:012d}")
            sync(self.folder)
        finally:
            self._cleared(".unfinished")
        best = [ranked[0] for ranked in self._rankings()]
        for path in self.paths()[keep:]:
            if path not in best:
                with suppress(PermissionError):  # a reader has it open, on Windows: it goes next time
                    path.rename(self._cleared(".removed"))  # first, so that a crash leaves no half checkpoint
        self._cleared(".removed")

    def first_rows(self, keep: int) -> dict[str, int]:
        """The oldest row of each ring of the store that a resume from one of the newest `keep` would read."""
        with suppress(Damaged, KeyError):
            rings = _read_outline(self.paths()[:keep][-1])["experience"]["rings"]
            return {name: first for name, (first, _) in rings.items()}
        return {}

    def _rankings(self) -> list[list[Path]]:
        """One for each kind of score, the latest kind first. In each the best is first, and the newest among equals."""
        kinds: dict[str, dict[Path, float]] = {}
        for path in self.paths():
            try:
                manifest = _read_manifest(path)
            except Damaged:
                continue
            with suppress(Damaged, KeyError, InputError):  # `load` reports the damage
                if manifest["score"] is not None:
                    kind = manifest["score_kind"] or saved_score_kind(_read_outline(path)["settings"])
                    kinds.setdefault(kind, {})[path] = manifest["score"]
        return [sorted(scores, key=scores.__getitem__, reverse=True) for scores in kinds.values()]

    def load(self, best: bool = False) -> tuple[int, dict[str, Any]] | None:
        """The step and state of the newest, or best, checkpoint that is whole."""
        ranked, *others = (self._rankings() if best else None) or [[]]
        if others:
            log.warning("The task or the evaluation changed during this run. The best is chosen from since then.")
        for path in dict.fromkeys([*ranked, *self.paths()]):
            try:
                return step_of(path), _read(path)
            except Damaged as error:
                log.warning("Checkpoint %s is damaged (%s), and is skipped.", path, error)
        return None

    def set_aside_after(self, step: int) -> None:
        """Move the damaged checkpoints that `load` skipped out of the way of those that will replace them."""
        for path in self.paths():
            if step_of(path) > step:
                move(path, self._cleared(f"damaged-{path.name}"))

    def _cleared(self, name: str) -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return self.folder / name


def step_of(path: Path) -> int:
    return int(path.name.removeprefix("step-"))


def _read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        raise Damaged(f"{path.name} is missing") from None
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except OSError as error:
        raise Damaged(f"{path.name}: {error.strerror}") from error


def _read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = json.loads(_read_file(path / MANIFEST))
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has checkpoint format version {manifest['format_version']}, which is newer than the "
                f"version {FORMAT_VERSION} that this icm reads. Upgrade icm."
            )
        score = None if manifest["score"] is None else float(manifest["score"])
        return {
            "format_version": manifest["format_version"],
            "step": manifest["step"],
            "score": score,
            "score_kind": str(manifest.get("score_kind", "")),
            "sha256": dict(manifest["sha256"]),
        }
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError):
        raise Damaged(f"{MANIFEST} cannot be read") from None


def _read_outline(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(_read_file(path / STATE)))
    except (ValueError, TypeError, RecursionError):
        raise Damaged(f"{STATE} cannot be read") from None


def _read(path: Path) -> dict[str, Any]:
    manifest = _read_manifest(path)
    if manifest["step"] != step_of(path):
        raise Damaged(f"{MANIFEST} belongs to step {manifest['step']}")
    files = {name: _read_file(path / name) for name in (STATE, TENSORS)}
    for name, content in files.items():
        if hashlib.sha256(content).hexdigest() != manifest["sha256"].get(name):
            raise Damaged(f"{name} does not match its checksum")
    state = restore_snapshot(Snapshot(json.loads(files[STATE]), safetensors.numpy.load(files[TENSORS])))
    return migrated(state, manifest["format_version"], manifest["step"])
