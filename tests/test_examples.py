"""The tutorial's commands run outside the checkout, and so do the other examples."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, cli


@pytest.fixture
def examples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples", tmp_path / "examples"))
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    yield tmp_path / "examples"
    sys.modules.pop("cellar", None)


def run(line):
    program, *arguments = shlex.split(line)
    if program == "python" or arguments[0] == "compare":  # which starts a Ray of its own
        command = [sys.executable, *([] if program == "python" else ["-m", "icm"]), *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout
    result = cli(*arguments)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def test_the_tutorial(examples):
    blocks = re.findall("```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(encoding="utf-8"), re.DOTALL)
    lines = "".join(blocks).replace("--steps 100k", "--steps 30k").splitlines()  # enough for the same verdict
    printed = "".join(map(run, lines))
    for expected in (
        "0 steps rewarded",
        "Success rate  100%",
        "Compared with PPO, curiosity learns faster",
        "Escaped in",
    ):
        assert expected in printed
    assert "Share of steps" in (examples / "cellar.html").read_text(encoding="utf-8")
    assert "PPO with curiosity & 5" in (examples / "results.tex").read_text()
    assert (examples / "paper/cellar-Cellar-learning.pdf").read_bytes().startswith(b"%PDF")


def test_the_scripts_for_other_trainers(examples):
    assert run("python with_sb3.py 2048").startswith("Mean return") and (examples / "deepsea-curiosity.pt").exists()
    assert float(run("python plain_loop.py").split()[-1]) > 0.5
