import json
import os
import subprocess
import sys

import icm
from tests.support import ROOT, SMALL, cli, outcome

OWN_MODULE = "import gymnasium\n\n\ndef make():\n    return gymnasium.make('CartPole-v1')\n"


def test_a_run_outlives_a_node_and_ends_with_the_weights_of_one_machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "remote_task.py").write_text(OWN_MODULE)
    settings = SMALL | {"env.id": "remote_task:make", "env.num_envs": 4, "env.cost": "cheap", "total_steps": 2800}
    (tmp_path / "run.json").write_text(json.dumps(settings))
    command = [sys.executable, ROOT / "tests/sweeps/one_run_on_two_nodes.py", "run.json", "cluster"]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0 and "were lost with their process" in done.stderr, done.stderr
    icm.train(config="run.json", out="here")
    assert outcome(tmp_path / "cluster") == outcome(tmp_path / "here")


def test_a_wrong_address_writes_nothing(tmp_path):
    result = cli("train", "--address", "nowhere", "--out", tmp_path / "run")
    assert result.exit_code == 2 and "HOST:PORT" in result.stderr and not (tmp_path / "run").exists()
