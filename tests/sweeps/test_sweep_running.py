"""Sweeps, searches and `compare` on one real Ray."""

import json
import os
import shutil
import subprocess
import sys
from statistics import fmean

import pytest

from icm import load
from icm.config import load_settings
from icm.sweeps.folder import open_folder

pytestmark = pytest.mark.usefixtures("shared_ray")

OWN_TASK = """
import os
import signal
from pathlib import Path

import gymnasium as gym

made = 0  # state that must not pass from one trial to the next


class Task(gym.Wrapper):
    def __init__(self, tag=""):
        global made
        made += 1
        super().__init__(gym.make("CartPole-v1", max_episode_steps=5 + made))
        self.tag = tag

    def step(self, action):
        if self.tag == "=1+1" and not Path("mended").exists():
            raise RuntimeError("the simulator broke")
        if self.tag == "dies once" and not Path("died").exists():
            Path("died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().step(action)
"""
LIMIT = "env.max_episode_steps"  # on CartPole it decides the return, even in a tiny run
SEARCH = {"candidates": 9, "confirm_seeds": 2, "space": {LIMIT: {"low": 2, "high": 30, "log": True}}}


def test_a_trial_is_the_same_run_as_train_alone(project):
    result = project.sweep(seeds=[3], grid={"engine": ["torch", "compiled"], "curiosity.kind": ["none", "icm"]})
    assert result.exit_code == 0
    rows = project.rows()
    assert len({row["weights_sha256"] for row in rows}) == 4
    for row in rows:
        assert row["weights_sha256"] == project.weights_alone(row["trial"])
        assert float(row["final_return"]) == project.read(row["trial"], "summary.json")["mean_return"]
        assert f"{float(row['final_return']):.5g}" in result.stdout
    assert project.run("evaluate", project.out / rows[0]["trial"], "--episodes", 1).exit_code == 0
    assert "[4/4]" in result.stderr and "\x1b" not in result.stderr


def test_only_what_is_missing_runs_and_a_grid_may_grow(project):
    project.sweep(seeds=[0, 1])
    shutil.rmtree(project.out / "seed=1")
    before = project.written()
    result = project.sweep(seeds=[1, 0], grid={"ppo.clip": [0.1, load_settings().ppo.clip]})
    assert "Running 3 trial(s) on 1 core(s); 1 done already" in result.stderr
    assert before.items() <= project.written().items()
    assert sorted((row["seed"], row["ppo.clip"]) for row in project.rows()) == [
        (seed, clip) for seed in "01" for clip in ("0.1", "0.2")
    ]


def test_results_are_never_mixed_or_overwritten(project):
    project.sweep(seeds=[0, 1])
    before, table = project.written(), project.rows()
    for base, plan, message in [
        ({"total_steps": 512}, {"seeds": [0, 1]}, "it has total_steps=256, not 512"),
        ({}, {"seeds": [0, 2]}, "it has seed=1, not 0"),
        ({}, {"seeds": [0, 1], "search": SEARCH}, "holds a grid"),
    ]:
        result = project.sweep(base, **plan)
        assert result.exit_code == 2 and message in result.stderr
    with open_folder(project.out):
        result = project.sweep(seeds=[0, 1, 2])
    assert result.exit_code == 2 and "Another process is already writing" in result.stderr
    assert (project.written(), project.rows()) == (before, table)

    for content, message in [('{"format_version": 99}', "Upgrade icm"), ("{", "Remove its folder")]:
        (project.out / "seed=0" / "trial.json").write_text(content)
        result = project.sweep(seeds=[0, 1])
        assert result.exit_code == 2 and message in result.stderr
    result = project.run("sweep", "plan.yaml", "--out", project.out / "seed=1")
    assert result.exit_code == 2 and "was not written by a sweep" in result.stderr


def test_a_failure_is_recorded_and_retried_and_a_lost_trial_runs_again(project):
    (project.path / "own_task.py").write_text(OWN_TASK)
    base, grid = {"env.id": "own_task:Task"}, {"env.kwargs.tag": ["=1+1", "dies once"]}
    result = project.sweep(base, grid=grid)
    assert result.exit_code == 1 and "1 of 2 trials failed" in result.stderr
    lost, failed = sorted(project.rows(), key=lambda row: row["status"], reverse=True)
    assert (failed["status"], failed["env.kwargs.tag"]) == ("failed", "'=1+1")
    assert "the simulator broke" in failed["error"]
    assert "own_task.py" in (project.out / failed["trial"] / "traceback.txt").read_text()
    assert "lost its worker, and runs again" in result.stderr and "raylet" not in result.output
    assert (lost["status"], project.read(lost["trial"])["attempts"]) == ("finished", 2)

    (project.path / "mended").touch()
    (project.path / "own_task.py").write_text(OWN_TASK + "# edited")
    result = project.sweep(base, grid=grid)
    assert result.exit_code == 0 and "Running 1 trial(s)" in result.stderr
    assert {row["weights_sha256"] for row in project.rows()} == {project.weights_alone(lost["trial"])}
    assert not (project.out / failed["trial"] / "traceback.txt").exists()
    assert project.run("evaluate", project.out / lost["trial"], "--episodes", 1).exit_code == 0  # it is the user's own


def test_a_sweep_shows_no_secret_and_refuses_a_task_that_was_edited(project):
    (project.path / "limits.py").write_text("STEPS = 5")
    (project.path / "remote.py").write_text(
        "import gymnasium\n"
        "def make(token):\n"
        "    import limits\n"
        "    assert token.startswith('good'), f'{token} was refused'\n"
        "    return gymnasium.make('CartPole-v1', max_episode_steps=limits.STEPS)\n"
    )
    base, grid = {"env.id": "remote:make"}, {"env.kwargs.token": ["good-t0ken", "bad-t0ken"]}
    result = project.sweep(base, grid=grid)
    assert "<hidden> was refused" in result.stderr and "t0ken" not in result.output
    files = [file for file in project.out.rglob("*") if file.is_file()]
    assert {file.name for file in files if b"t0ken" in bytes(file) + file.read_bytes()} == {"config.yaml"}

    before = project.written()
    (project.path / "limits.py").write_text("STEPS = 9")
    result = project.sweep(base, grid=grid)
    assert result.exit_code == 2 and "limits.py differs from the code that" in result.stderr
    assert project.written() == before


def test_a_trial_that_always_crashes_is_given_up(project):
    crash_on_workers = f"import os\nif os.getpid() != {os.getpid()}: os._exit(1)\ndef make(): ..."
    (project.path / "crashing.py").write_text(crash_on_workers)
    assert project.sweep({"env.id": "crashing:make"}).exit_code == 1
    assert (project.read("seed=0")["attempts"], project.read("seed=0", "summary.json")["status"]) == (3, "failed")
    assert load_settings(project.out / "seed=0" / "config.yaml").env.id == "crashing:make"


def test_a_cluster_needs_nothing_from_this_disk(project, shared_ray):
    project.sweep()
    (project.out / "seed=0").rename(project.path / "start")
    (project.path / "name.txt").write_text("CartPole-v1")
    (project.path / "sent.py").write_text(
        "import gymnasium, pathlib\n"
        "def make():\n"
        f"    assert not pathlib.Path(__file__).is_relative_to({str(project.path)!r})\n"
        f"    pathlib.Path({str(project.path / 'start')!r}).rename({str(project.path / 'moved')!r})\n"
        "    return gymnasium.make(open('name.txt').read())\n"
    )
    project.write(
        {"env.id": "sent:make", "init_from": str(project.path / "start"), "ppo": {"lr": 0, "epochs": 1}}, seeds=[9]
    )
    command = [sys.executable, project.main_py, "sweep", "plan.yaml", "--out", "out", "--address", shared_ray]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert load_settings(project.out / "seed=9" / "config.yaml").init_from == str(project.path / "start")
    started, ended = (dict(load(run)._policy.named_parameters()) for run in ("moved", "out/seed=9"))
    assert started and all(weights.equal(ended[name]) for name, weights in started.items())


def test_a_search_prunes_confirms_its_winner_and_resumes(project):
    result = project.sweep(seeds=2, search=SEARCH)
    assert result.exit_code == 0
    rows = project.rows()
    pruned = [row for row in rows if row["status"] == "pruned"]
    assert pruned and all(int(row["steps"]) < 256 and row["seed"] == "0" for row in pruned)

    returns = {}
    for row in rows:
        if row["trial"].startswith("candidate") and row["status"] == "finished":
            returns.setdefault(row[LIMIT], []).append(float(row["final_return"]))
    best = max((key for key in returns if len(returns[key]) == 2), key=lambda key: fmean(returns[key]))
    confirmed = [row for row in rows if row["trial"].startswith("confirm")]
    assert [(row["seed"], row[LIMIT]) for row in confirmed] == [("1000", best), ("1001", best)]
    assert f"final return {fmean(float(row['final_return']) for row in confirmed):.5g}" in result.stdout
    assert project.run("train", "--config", "out/winner.yaml", "--seed", 1000, "--out", "won").exit_code == 0
    won = json.loads((project.path / "won" / "summary.json").read_text())
    assert won["weights_sha256"] == confirmed[0]["weights_sha256"]

    for trial in ("candidate-001_seed=1", confirmed[1]["trial"]):
        shutil.rmtree(project.out / trial)
    before = project.written()
    again = project.sweep(seeds=2, search=SEARCH)
    assert again.stdout == result.stdout
    assert before.items() <= project.written().items() and len(project.written()) == len(rows)

    before = project.written()
    assert "Tried 10 candidates" in project.sweep(seeds=2, search=SEARCH | {"candidates": 10}).stdout
    assert before.items() <= project.written().items()
    for base, plan, message in [
        ({}, {"search": SEARCH | {"space": {LIMIT: [2, 3]}}}, "differs in its space"),
        ({"total_steps": 512}, {"search": SEARCH}, "it has total_steps=256, not 512"),
        ({}, {}, "holds a search"),
    ]:
        result = project.sweep(base, seeds=2, **plan)
        assert result.exit_code == 2 and message in result.stderr


def test_a_search_tries_no_point_twice_and_outlives_a_failed_candidate(project):
    space = {"env.kwargs.size": [3, 4, 999]}
    result = project.sweep({"env.id": "DeepSea-v0"}, search={"space": space, "confirm_seeds": 1, "prune": False})
    assert result.exit_code == 1 and "ends at 3 candidates" in result.stderr
    tried = {row["env.kwargs.size"]: row["status"] for row in project.rows() if row["trial"].startswith("candidate")}
    assert tried == {"3": "finished", "4": "finished", "999": "failed"} and len(project.rows()) == 4
    assert load_settings(project.out / "winner.yaml").env.kwargs["size"] in (3, 4)


def test_a_search_without_scores_names_no_winner(project):
    search = {"space": {"ppo.clip": [0.1]}, "candidates": 1}
    result = project.sweep({"env.id": "MountainCar-v0", "total_steps": 64}, search=search)
    assert result.exit_code == 1 and "No candidate has a score" in result.stderr
    assert not (project.out / "winner.yaml").exists()


def test_compare_says_when_the_seeds_cannot_tell(project):
    (project.path / "tiny.json").write_text(json.dumps(project.base))
    result = project.run("compare", "--config", "tiny.json", "--seeds", 2, "--cores", 1, "--out", "out")
    assert result.exit_code == 0
    assert sorted((row["curiosity.kind"], row["seed"]) for row in project.rows()) == [
        (kind, seed) for kind in ("icm", "none") for seed in "01"
    ]
    assert "cannot tell" in result.stdout
    assert "CartPole-v1" in (project.out / "report.html").read_text(encoding="utf-8")
