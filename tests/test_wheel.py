"""The first two runs of an installed wheel. One of them compiles, which is too slow to do for each test."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.support import ROOT, SMALL_FLAGS, outcome, summary

EVERYTHING = """
preset: classic
env: {id: Pendulum-v1, success_return: -2000, max_episode_steps: 20}
policy: {memory: lstm, distribution: beta}
guidance: {priors: {truncated: {alpha: 2, beta: 3}}}
curiosity: {kind: none}
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder, python = tmp_path_factory.mktemp("wheel"), [sys.executable, "-m"]
    site = folder / "site"
    subprocess.run([*python, "build", "--wheel", "--no-isolation", "-o", folder, ROOT], check=True, capture_output=True)
    (built,) = folder.glob("*.whl")
    subprocess.run([*python, "pip", "install", "-q", "--no-deps", "--no-compile", "--target", site, built], check=True)
    (site / "icm/presets/only-in-the-wheel.yaml").write_text(EVERYTHING)
    installed = set(site.rglob("*"))
    environment = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
    environment["NUMBA_CACHE_DIR"] = str(folder / "cache")
    command = [site / "bin/icm", "train", "--config", "only-in-the-wheel", "--steps", "512", *SMALL_FLAGS, "--out"]
    said = [
        subprocess.run([*command, out], check=True, cwd=folder, env=environment, capture_output=True, text=True).stderr
        for out in ("fresh", "cached")
    ]
    return SimpleNamespace(folder=folder, site=site, installed=installed, said=said)


def test_it_runs_a_preset_without_writing_into_the_package(wheel):
    assert {path.name for path in wheel.site.iterdir() if "dist-info" not in path.name} == {"icm", "bin"}
    assert summary(wheel.folder / "cached")["engine"] == "compiled"
    assert set(wheel.site.rglob("*")) == wheel.installed


def test_a_run_is_the_same_with_fresh_kernels_and_with_cached_ones(wheel):
    """A kernel may round differently in the process that compiled it. Then a first run could not resume exactly."""
    assert [text.count("Compiling") for text in wheel.said] == [1, 0]
    assert outcome(wheel.folder / "fresh") == outcome(wheel.folder / "cached")
