"""A Minari dataset on the disk, which opens whole at every moment of its writing.

Minari's own writer changes its HDF5 file in place, which a crash or a full disk then ruins. Here no file is ever
changed: episodes go into parts, the main file links to them, and at the end one file takes the place of all.
"""

import io
import json
import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
from minari.data_collector import EpisodeBuffer

from icm.system.files import move, replacing, sync, write_atomically

MAIN, METADATA = "main_data.hdf5", "metadata.json"
_FIELDS = ("observations", "actions", "rewards", "terminations", "truncations", "infos")

log = logging.getLogger(__name__)


class DatasetFiles:
    """`folder` appears with the first episodes, so a dataset that never gets one leaves its name free."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._hidden = folder, folder.with_name(f".{folder.name}-{os.getpid()}")
        self.data = self._hidden / "data"  # where Minari is to put its metadata, before the first `add`
        shutil.rmtree(self._hidden, ignore_errors=True)
        self._hidden.mkdir()
        self.episodes, self._steps, self._bytes = 0, 0, 0
        self._parts: list[Path] = []
        self._links = io.BytesIO()
        h5py.File(self._links, "w", track_order=True).close()

    def add(self, episodes: list[EpisodeBuffer]) -> None:
        """Each file is on the disk before the one that names it. After an OSError, add no more."""
        part, content = Path(f"part-{len(self._parts):06d}.hdf5"), io.BytesIO()
        with h5py.File(content, "w", track_order=True) as file, h5py.File(self._links, "a") as links:
            for number, episode in enumerate(episodes, self.episodes):
                name = f"episode_{number}"
                _write_episode(file.create_group(name), number, episode)
                links[name] = h5py.ExternalLink(part.name, name)
        for name, written in ((part.name, content), (MAIN, self._links)):
            write_atomically(self.data / name, written.getvalue())
            sync(self.data)
        self._steps += sum(len(episode.rewards) for episode in episodes)
        self._bytes += content.getbuffer().nbytes
        totals = {"total_episodes": self.episodes + len(episodes), "total_steps": self._steps}
        metadata = json.loads((self.data / METADATA).read_bytes()) | totals
        write_atomically(self.data / METADATA, json.dumps(metadata | {"dataset_size": self._megabytes}).encode())
        sync(self.data)
        if not self._parts:
            move(self._hidden, self.folder)
            sync(self.folder.parent)
            self.data = self.folder / "data"
        self._parts.append(part)
        self.episodes += len(episodes)

    def close(self) -> None:
        shutil.rmtree(self._hidden, ignore_errors=True)
        if not self._parts:
            return
        if shutil.disk_usage(self.data).free > 1.1 * self._bytes:
            with suppress(OSError, RuntimeError):  # h5py raises either, if the disk fills up all the same
                self._join_parts()
                return
        log.warning("There is no room to join the dataset's parts. It opens as it is: keep its folder together.")

    @property
    def _megabytes(self) -> float:
        return round(self._bytes / 1e6, 1)

    def _join_parts(self) -> None:
        with replacing(self.data / MAIN) as file, h5py.File(file, "w", track_order=True) as joined:
            for part in self._parts:
                with h5py.File(self.data / part, "r") as source:
                    for name in source:
                        source.copy(name, joined)
        sync(self.data)
        for path in self.data.glob("part-*.hdf5"):
            path.unlink()


def _write_episode(group: h5py.Group, number: int, episode: EpisodeBuffer) -> None:
    group.attrs.update({"id": number, "total_steps": len(episode.rewards)})
    if episode.seed is not None:
        group.attrs["seed"] = episode.seed
    if episode.options:
        _write_attributes(group, "options", episode.options)
    for name in _FIELDS:
        _write_values(group, name, getattr(episode, name))


def _write_attributes(group: h5py.Group, name: str, value: Any) -> None:
    if isinstance(value, dict):
        for key, item in value.items():
            _write_attributes(group, f"{name}/{key}", item)
    else:
        group.attrs[name] = value


def _write_values(group: h5py.Group, name: str, values: Any) -> None:
    if isinstance(values, tuple):
        values = {f"_index_{index}": part for index, part in enumerate(values)}
    if isinstance(values, dict):
        inner = group.create_group(name)
        for key, part in values.items():
            _write_values(inner, key, part)
    else:
        group[name] = values
