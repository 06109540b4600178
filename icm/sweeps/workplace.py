"""What trials need from this machine's disk: the user's own modules and data, and the runs that `init_from` names."""

import logging
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from icm.config import Settings
from icm.envs.making import EnvFactory
from icm.errors import InputError
from icm.saving.folder import CONFIG
from icm.sweeps.own_modules import Modules
from icm.sweeps.uploads import files_to_send
from icm.system.paths import user_path

AGENT_FILE = "agent.safetensors"
Files = Mapping[str, bytes]  # by relative path

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workplace:
    directory: str  # the working directory of the sweep's own process
    files: Files | None = None  # what is needed of it on other machines; None where the workers are on this one
    runs: dict[str, Files] = field(default_factory=dict)  # by the value of init_from
    factory: EnvFactory | None = None  # Ray sends it by value, so a notebook's class arrives whole
    out: Path = Path()  # where the sweep keeps its runs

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


def workplace_for(
    variants: Sequence[Settings],
    factory: EnvFactory | None,
    modules: Modules,
    other_machines: bool,
    asked_for: Iterable[Path] = (),
) -> Workplace:
    here = Path.cwd()
    if not other_machines:
        return Workplace(str(here), None, {}, factory)
    files = read_files(here, files_to_send(modules, variants, asked_for))
    runs = {source: _weights_in(user_path(source)) for settings in variants if (source := settings.init_from)}
    sent = [f"{name} ({len(content):,} bytes)" for name, content in files.items()]
    sent += [f"the weights of {source}" for source in runs]
    log.warning("Sending to the cluster: %s. --send adds a file or a folder.", ", ".join(sent) or "the settings alone")
    return Workplace(str(here), files, runs, factory)


def _weights_in(run: Path) -> Files:
    if run.is_file():
        return {AGENT_FILE: read_files(run.parent, [run])[run.name]}
    return read_files(run, [run / CONFIG, *run.glob("checkpoints/step-*/*")])


def read_files(root: Path, paths: Iterable[Path]) -> Files:
    try:
        return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths if path.is_file()}
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error


def _unpack(files: Files, root: Path) -> Path:
    root.mkdir()
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root
