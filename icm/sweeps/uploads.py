"""What goes to a cluster from the working directory: the modules that trials run, and the data that is named."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from icm.config import Settings
from icm.config.secret_values import is_secret_name
from icm.errors import InputError
from icm.saving.folder import CONFIG, SUMMARY
from icm.sweeps.folder import MANIFEST
from icm.sweeps.own_modules import Modules, texts_in
from icm.system.paths import user_path

MAX_BYTES, MAX_FILES = 100_000_000, 10_000
_KEY_SUFFIXES = (".pem", ".key", ".p12", ".pfx", ".env")


def files_to_send(modules: Modules, variants: Sequence[Settings], asked_for: Iterable[Path]) -> list[Path]:
    here = Path.cwd()
    code = [file for file in modules.values() if file.is_relative_to(here)]
    # A text may name a file by chance, so it sends neither a folder nor what looks secret.
    in_code = [top / text for file in code for text in _relative(texts_in(file)) for top in (here, file.parent)]
    in_code = [path for path in _beneath(here, in_code) if path.is_file() and not _looks_secret(path, here)]
    in_settings = [here / text for settings in variants for text in _argument_texts(settings)]
    named = [*_beneath(here, in_settings), *(_asked_for(path, here) for path in asked_for)]
    files: dict[Path, int] = {}
    size = 0
    for place in (*code, *in_code, *named):
        for file in _files_in(place):
            size += 0 if file in files else files.setdefault(file, file.stat().st_size)
            if len(files) > MAX_FILES or size > MAX_BYTES:
                raise InputError(
                    f"What goes to the cluster is over the limit of {MAX_BYTES // 10**6} MB or {MAX_FILES:,} files "
                    f"(reached at {file.relative_to(here)}). Put large data on every node, and give its full path."
                )
    return sorted(files)


def _argument_texts(settings: Settings) -> Iterator[str]:
    components = [*settings.env.wrappers, *filter(None, [settings.policy.encoder])]
    arguments = [settings.env.kwargs, settings.curiosity.kwargs, settings.adapt.model_kwargs, settings.env.starts]
    return _relative(_texts([*arguments, *(one.kwargs for one in components), settings.imitation.dataset]))


def _relative(texts: Iterable[str]) -> Iterator[str]:
    return (text for text in texts if not Path(text).is_absolute())  # a full path is of the node's own disk


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _beneath(root: Path, paths: Iterable[Path]) -> list[Path]:
    """Those that exist. Unlike pathlib, os.path takes any text at all."""
    plain = (Path(os.path.normpath(path)) for path in paths)
    return [path for path in plain if root in path.parents and os.path.exists(path)]  # noqa: PTH110


def _asked_for(given: Path, here: Path) -> Path:
    path = Path(os.path.normpath(here / user_path(given)))
    if not (path.exists() and path.is_relative_to(here)):
        raise InputError(f"--send takes a file or a folder in the working directory, and {given} is none.")
    return path


def _files_in(place: Path) -> Iterator[Path]:
    if place.is_file():
        yield place
    for parent, folders, names in os.walk(place, followlinks=True):
        folders[:] = [name for name in folders if not _is_left_out(Path(parent, name))]
        files = (Path(parent, name) for name in names)
        yield from (file for file in files if file.is_file() and not _looks_secret(file, place))


def _looks_secret(file: Path, root: Path) -> bool:
    is_hidden = any(part.startswith(".") for part in file.relative_to(root).parts)
    if is_hidden or file.suffix in _KEY_SUFFIXES or is_secret_name(file.stem):
        return True
    with file.open("rb") as content:
        return b"PRIVATE KEY-----" in content.read(4096)


def _is_left_out(folder: Path) -> bool:
    """Hidden and unreadable folders, caches, Python environments, runs and sweeps."""
    if folder.name.startswith(".") or folder.name == "__pycache__" or not os.access(folder, os.R_OK | os.X_OK):
        return True
    inside = {path.name for path in folder.iterdir()}
    return {CONFIG, SUMMARY} <= inside or not inside.isdisjoint(("pyvenv.cfg", "conda-meta", MANIFEST))
