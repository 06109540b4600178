import csv
import json
import os
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import icm
from icm.cli import main
from icm.sweeps.cluster import connected
from icm.system.interrupts import Interrupts

ROOT = Path(icm.__file__).parents[1]


class Project:
    """A user's working directory, with a sweep file in it."""

    main_py = ROOT / "main.py"

    def __init__(self, path):
        self.path = path
        self.out = path / "out"
        self.base = {
            "env.id": "CartPole-v1",
            "total_steps": 256,
            "engine": "torch",
            "rollout.num_steps": 64,
            "ppo": {"epochs": 1, "mini_batch_num": 2},
            "policy.hidden": [8],
        }

    def write(self, base=None, **plan):
        (self.path / "plan.yaml").write_text(json.dumps({"base": self.base | (base or {}), **plan}))

    def run(self, *arguments):
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    def sweep(self, base=None, **plan):
        self.write(base, **plan)
        return self.run("sweep", "plan.yaml", "--out", "out", "--cores", 1)

    def rows(self):
        with (self.out / "results.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def read(self, trial, file="trial.json"):
        return json.loads((self.out / trial / file).read_text())

    def written(self):
        """When each trial arrived, which changes if it runs again."""
        return {file.parent.name: file.stat().st_mtime_ns for file in self.out.glob("*/trial.json")}

    def weights_alone(self, trial):
        alone = self.path / f"alone-{trial}"
        assert self.run("train", "--config", self.out / trial / "config.yaml", "--out", alone).exit_code == 0
        return json.loads((alone / "summary.json").read_text())["weights_sha256"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield Project(tmp_path)
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)


@pytest.fixture(scope="module")
def shared_ray():
    """The address of a real Ray, which sweeps in this process then use rather than start their own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
        with connected(None, 1, Interrupts()):
            import ray

            yield ray.get_runtime_context().gcs_address
