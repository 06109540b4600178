"""Writing files so that a crash leaves the old one or the new one, and never half of either."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import BinaryIO

from icm.errors import InputError

SECONDS_FOR_READERS = 5.0


@contextmanager
def replacing(path: Path, private: bool = False) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` once it is whole. Only its owner can read a private one."""
    temporary = path.with_name(f".{path.name}.part".replace("tfevents", "events"))  # hidden from TensorBoard
    try:
        if private:
            temporary.unlink(missing_ok=True)
            temporary.touch(0o600)
        with temporary.open("w+b") as file:
            yield file
            file.flush()
            _flush_to_disk(file.fileno())
        move(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def move(source: Path, target: Path) -> None:
    """In one step. Windows refuses while a reader, such as a report or a virus scanner, has either of them open."""
    deadline = time.monotonic() + (SECONDS_FOR_READERS if sys.platform == "win32" else 0)
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.05)
    source.replace(target)


def unused_path(path: Path) -> Path:
    """`path`, or the same with a number."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(one for one in chain([path], numbered) if not one.exists())


def write_atomically(path: Path, content: bytes, private: bool = False) -> None:
    with replacing(path, private) as file:
        file.write(content)


def write_output(path: Path, content: bytes) -> None:
    """Write a file that the user named."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            path.write_bytes(content)
        else:
            write_atomically(path.resolve(), content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def append(path: Path, content: bytes) -> None:
    with path.open("ab") as file:
        file.write(content)


def sync(path: Path) -> None:
    """Put a file, or a folder's list of names, on the disk. Windows cannot do the latter."""
    with suppress(PermissionError, FileNotFoundError):
        descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
        try:
            _flush_to_disk(descriptor)
        finally:
            os.close(descriptor)


def _flush_to_disk(descriptor: int) -> None:
    if sys.platform == "darwin":  # where fsync leaves the data in the drive's own cache
        import fcntl

        with suppress(OSError):  # network drives have only fsync
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)
