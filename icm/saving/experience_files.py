"""The store's rows on disk, in `experience/`. Each is written once, and a checkpoint only says which it spans."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from icm.experience.ring import Piece, Ring
from icm.saving.snapshots import checksum
from icm.system.files import sync, write_atomically

log = logging.getLogger(__name__)


class ExperienceFiles:
    """A file RING-FIRST-END.safetensors holds those rows of that ring."""

    def __init__(self, run_folder: Path) -> None:
        self._folder = run_folder / "experience"
        self._noted: dict[str, int] = {}  # by ring: where its saved and unsaved rows end
        self._unsaved: dict[str, list[Piece]] = {}

    def read(self, ring: str, first: int, end: int) -> Iterator[Piece]:
        """Those that are whole. The run can go on without the others, though no longer as it would have."""
        reached = first
        for path, start, stop in self._files(ring):
            if first < stop <= end and (columns := _read(path)):
                reached = stop if start <= reached else reached
                yield Piece(start, columns)
        if reached < end:
            log.warning("Files %s-* are missing or damaged, so the run goes on without them.", self._folder / ring)

    def go_on_from(self, rings: Mapping[str, Ring]) -> None:
        """Later rows belong to steps that will be taken again."""
        for name, ring in rings.items():
            for path, _, stop in self._files(name):
                if stop > ring.end:
                    path.unlink()
            self._noted[name] = max((stop for _, _, stop in self._files(name)), default=0)
            self._unsaved[name] = []

    def note(self, rings: Mapping[str, Ring]) -> None:
        """Copy what is new, since the ring may write over it before the next checkpoint."""
        for name, ring in rings.items():
            if ring.end > max(self._noted[name], ring.first):
                pieces = [*self._unsaved[name], ring.since(self._noted[name])]
                self._unsaved[name] = [piece for piece in pieces if piece.end > ring.first]
                self._noted[name] = ring.end

    def save(self) -> None:
        for name, pieces in self._unsaved.items():
            if pieces:
                columns = {key: np.concatenate([piece.columns[key] for piece in pieces]) for key in pieces[0].columns}
                content = safetensors.numpy.save(columns, {"sha256": checksum("", columns)})
                self._folder.mkdir(exist_ok=True)
                write_atomically(
                    self._folder / f"{name}-{pieces[0].first:012d}-{pieces[-1].end:012d}.safetensors", content
                )
                sync(self._folder)
                pieces.clear()

    def remove_before(self, first_rows: Mapping[str, int]) -> None:
        for name, first in first_rows.items():
            for path, _, stop in self._files(name):
                if stop <= first:
                    path.unlink()

    def _files(self, ring: str) -> list[tuple[Path, int, int]]:
        """The oldest first."""
        paths = sorted(self._folder.glob("*.safetensors"))
        matches = [(path, re.fullmatch(rf"{ring}-(\d+)-(\d+)", path.stem)) for path in paths]
        return [(path, int(match[1]), int(match[2])) for path, match in matches if match]


def _read(path: Path) -> dict[str, np.ndarray] | None:
    with suppress(SafetensorError, OSError), safe_open(path, "numpy") as opened:
        columns = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
        if (opened.metadata() or {}).get("sha256") == checksum("", columns):
            return columns
    return None
