"""Writing files so that a crash leaves the old one or the new one, and never half of either."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from icm.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` once it is whole."""
    temporary = path.with_name(f".{path.name}.part".replace("tfevents", "events"))  # hidden from TensorBoard
    try:
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as file:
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
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
