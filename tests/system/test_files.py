"""What other systems need of a durable write. Their calls are stood in for, so these run anywhere."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from icm.system import files


@pytest.mark.parametrize(("supported", "expected"), [(True, ["full"]), (False, ["full", "fsync"])])
def test_macos_is_asked_to_empty_the_drives_cache(tmp_path, monkeypatch, supported, expected):
    calls = []

    def control(descriptor, command):
        calls.append(command)
        if not supported:
            raise OSError

    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(sys.modules, "fcntl", SimpleNamespace(fcntl=control, F_FULLFSYNC="full"))
    monkeypatch.setattr(files.os, "fsync", lambda descriptor: calls.append("fsync"))
    files.write_atomically(tmp_path / "file", b"new")
    files.sync(tmp_path)
    assert calls == expected * 2


def test_windows_waits_for_a_reader_but_not_for_ever(tmp_path, monkeypatch):
    replace, refusals = Path.replace, [2]

    def held_open(source, target):
        refusals[0] -= 1
        if refusals[0] >= 0:
            raise PermissionError
        return replace(source, target)

    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(Path, "replace", held_open)
    files.write_atomically(tmp_path / "file", b"first")
    refusals[0] = 1000
    monkeypatch.setattr(files, "SECONDS_FOR_READERS", 0.1)
    with pytest.raises(PermissionError):
        files.write_atomically(tmp_path / "file", b"second")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"first"]
