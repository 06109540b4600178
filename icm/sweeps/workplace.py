"""What trials need from this machine's disk: the user's own modules, and the runs that `init_from` names."""

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from icm.config import Settings
from icm.envs.factories import factory_checksum
from icm.envs.making import EnvFactory
from icm.errors import InputError
from icm.runs.folder import CONFIG, SUMMARY
from icm.sweeps.folder import MANIFEST
from icm.system.imports import split_import_path
from icm.system.paths import user_path

MAX_BYTES, MAX_FILES = 100_000_000, 10_000
AGENT_FILE = "agent.safetensors"
Files = Mapping[str, bytes]  # by relative path


@dataclass(frozen=True)
class Workplace:
    directory: str  # the working directory of the sweep's own process
    files: Files | None = None  # a copy of it for other machines; None where the workers are on this one
    runs: dict[str, Files] = field(default_factory=dict)  # by the value of init_from
    factory: EnvFactory | None = None  # Ray sends it by value, so a notebook's class arrives whole
    factory_sha256: str | None = None

    @contextmanager
    def entered(self, settings: Settings, scratch: Path) -> Iterator[Settings]:
        """On a worker. Gives the settings with init_from as it is named there."""
        directory, import_path = Path(self.directory), sys.path[:]
        if self.files is not None:
            directory = _unpack(self.files, scratch / "files")
            # Ray passes our directory on, and a node may have an older copy at that path.
            sys.path[:] = [entry for entry in sys.path if entry != self.directory]
        if settings.init_from in self.runs:
            source = _unpack(self.runs[settings.init_from], scratch / "init_from")
            source = source / AGENT_FILE if (source / AGENT_FILE).exists() else source
            settings = settings.model_copy(update={"init_from": str(source)})
        try:
            with chdir(directory):
                yield settings
        finally:
            sys.path[:] = import_path


def workplace_for(variants: Sequence[Settings], other_machines: bool, factory: EnvFactory | None = None) -> Workplace:
    here = Path.cwd()
    if not other_machines:
        return Workplace(str(here), None, {}, factory, factory_sha256(factory))
    modules = {name for settings in variants for name in own_modules(settings)}
    is_needed = any(_is_ours(file, here) for file in _module_files(modules))
    runs = {source: user_path(source) for settings in variants if (source := settings.init_from)}
    return Workplace(
        str(here),
        read_files(here, _project_files(here) if is_needed else ()),
        {source: _weights_in(run) for source, run in runs.items()},
        factory,
        factory_sha256(factory),
    )


def _weights_in(run: Path) -> Files:
    if run.is_file():
        return {AGENT_FILE: read_files(run.parent, [run])[run.name]}
    return read_files(run, [run / CONFIG, *run.glob("checkpoints/step-*/*")])


def factory_sha256(factory: EnvFactory | None) -> str | None:
    return factory and hashlib.sha256(factory_checksum(factory, into_classes=True).encode()).hexdigest()


def own_modules(settings: Settings) -> set[str]:
    """The modules that the settings name by import path."""
    components = [*settings.env.wrappers, *filter(None, [settings.policy.encoder])]
    paths = [one.id for one in components] + [settings.curiosity.own_class or ""]
    names = {split_import_path(path)[0] for path in paths}
    tasks = (settings.env.id, settings.adapt.model or "")
    return (names | {task.rpartition(":")[0] for task in tasks}) - {""}


def code_sha256(settings: Settings) -> str | None:
    files = _module_files(own_modules(settings))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest() if files else None


def read_files(root: Path, paths: Iterable[Path]) -> Files:
    try:
        return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths if path.is_file()}
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error


def _module_files(names: set[str]) -> list[Path]:
    """Checking the settings, or running them, has imported the modules."""
    files = (getattr(sys.modules.get(name), "__file__", None) for name in sorted(names))
    return [Path(file) for file in files if file and Path(file).is_file()]


def _is_ours(file: Path, here: Path) -> bool:
    return file.is_relative_to(here) and "site-packages" not in file.relative_to(here).parts


def _project_files(root: Path) -> Iterator[Path]:
    """Data files too: an environment may read any of them."""
    count = size = 0
    for parent, folders, names in os.walk(root, followlinks=True):
        folders[:] = [name for name in folders if not _is_left_out(Path(parent, name))]
        for file in (Path(parent, name) for name in names if not name.startswith(".")):
            count, size = count + 1, size + (file.stat().st_size if file.is_file() else 0)
            if count > MAX_FILES or size > MAX_BYTES:
                raise InputError(
                    f"The working directory goes to the cluster with your module, and is over the limit of "
                    f"{MAX_BYTES // 10**6} MB or {MAX_FILES:,} files (reached at {file.relative_to(root)}).\n"
                    "Run this from a folder with only what the environment needs, or install it on every node."
                )
            yield file


def _is_left_out(folder: Path) -> bool:
    """Hidden and unreadable folders, caches, Python environments, runs and sweeps."""
    if folder.name.startswith(".") or folder.name == "__pycache__" or not os.access(folder, os.R_OK | os.X_OK):
        return True
    inside = {path.name for path in folder.iterdir()}
    return {CONFIG, SUMMARY} <= inside or not inside.isdisjoint(("pyvenv.cfg", "conda-meta", MANIFEST))


def _unpack(files: Files, root: Path) -> Path:
    root.mkdir()
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root
