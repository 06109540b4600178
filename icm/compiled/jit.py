"""How kernels are compiled, and where the result is kept."""

import hashlib
import logging
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite.binding import Linkage
from numba import extending
from numba.core import event
from numba.core.caching import IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

intrinsic: Any = extending.intrinsic  # its hints take the typing context for an argument

# Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,  # kernels allocate nothing, so views of arrays need no reference counts
}
_PACKAGE = Path(__file__).resolve().parents[1]
# Numba only notices edits to a kernel's own file, not to the functions and constants that it uses.
_SOURCES = (
    "compiled/*.py",
    "nets/adam.py",
    "nets/continuous.py",
    "nets/dense.py",
    "nets/distributions.py",
    "nets/grids.py",
)

log = logging.getLogger(__name__)


def source_key(package: Path = _PACKAGE) -> str:
    digest = hashlib.sha256(numba.__version__.encode())
    for file in sorted(file for pattern in _SOURCES for file in package.glob(pattern)):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


@cache
def cache_folder() -> Path | None:
    """The user's cache, never the package's folder, which may be read-only. None if it cannot be written."""
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    try:
        base = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get(variable) or Path.home() / ".cache"
        folder = Path(base) / "icm" / source_key()
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):
        return None
    return folder


def kernel(function: Callable[..., Any]) -> Any:
    """A function that only other kernels call."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
    return numba.njit(**options)(function)


def entry_kernel(function: Callable[..., Any], nogil: bool = False) -> Any:
    """A function that Python calls. It is cached together with all that it calls."""
    config: Any = numba.config
    folder, users_choice = cache_folder(), config.CACHE_DIR
    config.CACHE_DIR = str(folder or "")  # read once, when the function is decorated
    try:
        entry: Any = numba.njit(cache=folder is not None, nogil=nogil, pipeline_class=_EntryCompiler, **_OPTIONS)(
            function
        )
    finally:
        config.CACHE_DIR = users_choice
    if folder is not None and not config.DISABLE_JIT:
        entry._cache._cache_file.__class__ = _CheckedFiles  # Numba has no setting for this
    return entry


def long_kernel(function: Callable[..., Any]) -> Any:
    """An entry that runs for so long that other threads should have Python meanwhile."""
    return entry_kernel(function, nogil=True)


class _SelfContained(JITCodeLibrary):
    """An entry calls its own copies of the kernels, which were optimised again inside it and so round differently.

    Left as weak symbols, they would give way to whichever build the process met first, and a run would not repeat.
    Merely internal ones are still listed by the JIT, and other code would call them, though their arguments changed.
    """

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.private
        super()._optimize_final_module()


class _EntryCompiler(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _SelfContained(self.state.targetctx.codegen(), "entry")
        self.state.library.enable_object_caching()
        return super().define_pipelines()


class _CheckedFiles(IndexDataCacheFile):
    """A damaged file counts as a missing one, so its kernel is compiled again and written over it.

    Code carries a checksum, because damage that still unpickles would crash the process when it is run.
    """

    def _dump(self, obj: Any) -> bytes:
        pickled = super()._dump(obj)
        return pickled + hashlib.sha256(pickled).digest()  # pickle ignores what follows its end

    def _load_data(self, name: str) -> Any:
        content = Path(self._data_path(name)).read_bytes()
        pickled, checksum = content[:-32], content[-32:]
        return pickle.loads(pickled) if hashlib.sha256(pickled).digest() == checksum else None

    def _load_index(self) -> dict:
        try:
            return super()._load_index()
        except Exception:  # unpickling garbage can raise anything
            return {}


class _Announcer(event.Listener):
    def on_start(self, _: event.Event) -> None:
        _announce()

    def on_end(self, _: event.Event) -> None:
        pass


@cache
def _announce() -> None:
    kept = "This happens once" if cache_folder() else "Set XDG_CACHE_HOME to a writable folder to keep it"
    log.warning("Compiling the fast engine, which takes about half a minute. %s.", kept)


def announcing_compilation() -> AbstractContextManager[Any]:
    """One line in a process, if anything in the block is really compiled, rather than loaded from the cache."""
    return event.install_listener("numba:compile", _Announcer())


def bind(entry: Any, *example_arguments: Any) -> Callable[..., Any]:
    """Compile or load `entry` now, for these types. The result skips Numba's type dispatch at each call."""
    return entry.compile(tuple(map(numba.typeof, example_arguments)))
