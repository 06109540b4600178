"""The Makefile's set-up, with a stand-in for Python that installs nothing, and the wheel's requirements."""

import shutil
import subprocess
import sys

import pytest
from packaging.requirements import Requirement

from tests.support import ROOT

# Runs `-c` under a made-up version, makes a .venv of itself, and notes every other call.
STAND_IN = """#!{python}
import pathlib, shutil, sys
if sys.argv[1] == "-c":
    sys.version_info = {version}
    exec(sys.argv[2])
with open("calls", "a") as calls:
    print(*sys.argv[1:], file=calls)
if sys.argv[1:3] == ["-m", "venv"]:
    if "--clear" in sys.argv:
        shutil.rmtree(".venv", ignore_errors=True)
    pathlib.Path(".venv/bin").mkdir(parents=True)
    shutil.copy(__file__, ".venv/bin/python")
"""


@pytest.fixture
def checkout(tmp_path):
    for name in ("Makefile", "requirements.txt", "requirements-dev.txt", "constraints.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


def python_at(path, version):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(STAND_IN.format(python=sys.executable, version=version))
    path.chmod(0o755)
    return path


def make(checkout, target, version=(3, 11, 0)):
    """The finished process, and the calls that it made to Python."""
    calls = checkout / "calls"
    calls.write_text("")
    command = ["make", target, f"PYTHON={python_at(checkout / 'python', version)}", "ARGS="]
    return subprocess.run(command, cwd=checkout, capture_output=True, text=True), calls.read_text().splitlines()


def test_a_venv_of_too_old_a_python_is_made_anew_and_then_kept(checkout):
    python_at(checkout / ".venv/bin/python", (3, 10, 13))
    (checkout / ".venv/.train").touch()
    assert [call.split()[1] for call in make(checkout, "train")[1]] == ["venv", "pip", "train"]
    assert make(checkout, "train")[1] == ["main.py train"]


def test_too_old_a_python_is_refused_before_anything_is_made(checkout):
    result, calls = make(checkout, "train", (3, 10, 13))
    assert "needs Python 3.11 or newer" in result.stderr
    assert (result.returncode, calls) == (2, [])


@pytest.mark.parametrize("target", ["train", "speed"])
def test_every_install_is_constrained(checkout, target):
    installs = [call for call in make(checkout, target)[1] if call.startswith("-m pip")]
    assert installs and all("-c constraints.txt" in call for call in installs)


def test_torch_is_pinned_for_make_but_only_bounded_for_users():
    def torch_in(name):
        lines = (line.partition("#")[0] for line in (ROOT / name).read_text().splitlines())
        return next(Requirement(line).specifier for line in lines if line.startswith("torch"))

    (pin,), bound = torch_in("constraints.txt"), torch_in("requirements.txt")
    assert pin.operator == "==" and pin.version in bound
    assert list(bound.filter(["2.9.1", "2.10.0", "3.0.0"])) == ["2.10.0", "3.0.0"]
