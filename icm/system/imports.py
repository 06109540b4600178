"""Importing what settings name: the user's own code, and optional packages."""

import gc
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from icm.errors import InputError, did_you_mean, one_line, users_frames


@contextmanager
def garbage_kept() -> Iterator[None]:
    """For importing torch and Numba, where searching for garbage takes a fifth of the time and finds none."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def import_torch_for_good() -> None:
    """For a command, before any of the user's code. Python would spend a second at its exit on torch's objects."""
    if "torch" not in sys.modules:
        with garbage_kept():
            importlib.import_module("torch")
            gc.freeze()


def import_module(name: str) -> ModuleType:
    """Import a module that is installed or lies in the working directory."""
    if name.endswith(".py") or "/" in name:
        raise InputError(f"'{name}' is a path. Run from its folder, and name the module: {Path(name).stem}:Name.")
    importlib.invalidate_caches()
    # Only if it must be, or a library's optional imports would run whatever files lie there.
    is_installed = (package := name.partition(".")[0]) in sys.modules or (package and importlib.util.find_spec(package))
    if not is_installed and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return importlib.import_module(name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise InputError(
                f"There is no module '{name}', installed or in the working directory."
                + did_you_mean(name, (file.stem for file in Path.cwd().glob("*.py")))
            ) from error
        raise InputError(f"Importing '{name}' failed with {one_line(error)}", users_frames(error)) from error


def split_import_path(path: str) -> tuple[str, str]:
    """The module and the name in `module:name` or `module.name`. The module is empty for a bare name."""
    module_name, _, name = path.rpartition(":" if ":" in path else ".")
    return module_name, name


def import_callable(path: str) -> Any:
    """The class or function at `module:name` or `module.name`."""
    module_name, name = split_import_path(path)
    if not module_name or not name:
        raise InputError(f"'{path}' is not an import path. Write it as module:Name.")
    module = import_module(module_name)
    try:
        found = reduce(getattr, name.split("."), module)
    except AttributeError:
        raise InputError(f"Module '{module_name}' has no '{name}'.{did_you_mean(name, dir(module))}") from None
    if not callable(found):
        raise InputError(
            f"'{path}' is a {type(found).__name__}, not a class or a function. Name its class, or a function that "
            "builds a new one."
        )
    return found


def require_extra(module: str, extra: str, needed_by: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise InputError(f"{needed_by} needs the '{extra}' extra. In the icm checkout, run: pip install '.[{extra}]'")
