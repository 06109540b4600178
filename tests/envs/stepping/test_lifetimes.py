"""Each environment is closed once, after its last use, and lives in a process where it can."""

import multiprocessing
import os
import time
from collections import Counter as Tally
from pathlib import Path

import gymnasium as gym
import pytest

import icm
from icm import InputError, RunError
from tests import habits
from tests.support import SMALL, SMALL_FLAGS, cli, outcome, summary
from tests.tiny_envs import Masked

LEARNING = SMALL | {"rollout.num_steps": 128, "ppo.lr": 0.01, "ppo.epochs": 4}


class Logged(habits.MaskedByMethod):
    """Writes `open` and `close` to a file, from whichever process."""

    def __init__(self, file, fail_at=None, failure="RuntimeError", seconds_to_close=0, render_mode=None):
        super().__init__(render_mode)
        self.file, self.steps_left, self.failure, self.seconds_to_close = file, fail_at, failure, seconds_to_close
        self.name, self.closed = f"{os.getpid()}-{time.perf_counter_ns()}", False
        self.write("open")

    def write(self, event):
        with Path(self.file).open("a") as file:
            file.write(f"{event} {self.name}\n")

    def step(self, action):
        assert not self.closed
        if self.steps_left is not None:
            self.steps_left -= 1
            if self.steps_left == 0:
                raise {"RuntimeError": RuntimeError, "KeyboardInterrupt": KeyboardInterrupt}[self.failure]
        return super().step(action)

    def close(self):
        time.sleep(self.seconds_to_close)
        self.closed = True
        self.write("close")


def lifetimes(file):
    """How often each environment that was opened was closed."""
    events = [line.split() for line in file.read_text().splitlines()]
    closes = Tally(name for event, name in events if event == "close")
    return [closes[name] for event, name in events if event == "open"]


def flags_for(file, *assignments):
    given = [f"env.kwargs.file={file}", *assignments]
    return ["--env", f"{__name__}:Logged", *SMALL_FLAGS, *(word for one in given for word in ("--set", one))]


@pytest.mark.parametrize(
    ("assignments", "code", "built"),
    [
        ([], 0, 1),
        (["env.num_envs=3", "evaluation.every_steps=64"], 0, 4),
        (["env.num_envs=3", "env.subprocesses=true", "env.workers=2", "evaluation.every_steps=64"], 0, 4),
        (["env.subprocesses=true", "env.kwargs.seconds_to_close=2.5"], 0, 1),
        (["env.kwargs.fail_at=70", "env.num_envs=2"], 1, 2),
        (["env.kwargs.fail_at=70", "env.num_envs=2", "env.subprocesses=true"], 1, 2),
        (["env.kwargs.fail_at=70", "env.kwargs.failure=KeyboardInterrupt"], 130, 1),
        (["env.wrappers=[ClipAction]"], 2, 1),
        (["env.obs_kinds={nothing: vector}"], 2, 1),
        (["policy.encoder=torch.nn:Flatten", "env.num_envs=2"], 2, 2),
        (["adapt.model=learned", "adapt.fit_steps=1"], 0, 1),
    ],
)
def test_training_closes_each_once_on_every_way_out(tmp_path, assignments, code, built):
    result = cli("train", *flags_for(tmp_path / "log", *assignments), "--steps", 200, "--out", tmp_path / "run")
    assert (result.exit_code, lifetimes(tmp_path / "log")) == (code, [1] * built)


def test_every_other_command_does_too_and_takes_no_masked_action(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    run, flags = tmp_path / "run", flags_for(tmp_path / "log")
    commands = [
        ["train", *flags, "--steps", 64, "--out", run],
        ["resume", run, "--steps", 128],
        ["evaluate", run, "--stochastic"],
        ["play", run, "--stochastic", "--gif", tmp_path / "quiz.gif"],
        ["collect", run, "--stochastic", "--dataset", "quiz", "--episodes", 9],
        ["check", *flags],
    ]
    assert [cli(*command).exit_code for command in commands] == [0] * 6
    assert lifetimes(tmp_path / "log") == [1] * 7


@pytest.mark.parametrize(
    "settings",
    [
        {"evaluation.every_steps": 1024},
        {"env.num_envs": 2},
        {"env": {"num_envs": 2, "subprocesses": True, "workers": 1}, "evaluation.every_steps": 1024},
    ],
)
def test_a_simulator_that_allows_one_copy_gets_a_process_for_each(tmp_path, caplog, settings):
    agent = icm.train(habits.Licensed, 2048, 0, tmp_path, LEARNING | settings)
    assert icm.evaluate(agent).mean_return == 4
    assert "a process of its own" in caplog.text and "no licence is free" in caplog.text
    assert not habits.Licensed.running


def test_so_does_one_whose_second_copy_exits(tmp_path, caplog):
    def factory():
        if habits.Licensed.running:
            raise SystemExit("already running")
        return habits.Licensed()

    assert icm.train(factory, 128, 0, tmp_path, SMALL | {"env.num_envs": 2}).step >= 128
    assert "a process of its own" in caplog.text


def test_it_passes_check():
    assert cli("check", "--env", "tests.habits:Licensed").exit_code == 0


@pytest.mark.parametrize("task", [habits.SharedByClass, habits.SharedByGlobal])
@pytest.mark.parametrize("settings", [{"env.num_envs": 2}, {"evaluation.every_steps": 128}])
def test_copies_that_share_a_world_train_as_if_they_did_not(tmp_path, caplog, task, settings):
    steady = {"ppo.lr_schedule": "constant", "curiosity.decay": 0}  # the steps of the trial move any schedule
    for name, env in (("shared", task), ("sound", habits.Quiz)):
        icm.train(env, 512, 0, tmp_path / name, LEARNING | steady | settings)
    assert outcome(tmp_path / "shared")[0] == outcome(tmp_path / "sound")[0]
    assert caplog.text.count("step one world") == 1


@pytest.mark.parametrize("task", [habits.SharedByFunction, habits.SharedByPart])
def test_a_world_behind_a_function_or_another_class_is_found(tmp_path, caplog, task):
    icm.train(task, 128, 0, tmp_path, SMALL | {"env.num_envs": 2})
    assert "step one world" in caplog.text


def test_a_world_that_no_process_keeps_apart_is_refused(tmp_path):
    path = tmp_path / "world.npy"
    with pytest.raises(InputError, match="one world between them, even from separate processes"):
        icm.train(lambda: habits.SharedByFile(path), 64, 0, tmp_path / "run", SMALL | {"env.num_envs": 2})


def test_a_harmless_shared_tally_stays_in_this_process_and_its_steps_are_counted(tmp_path):
    calls = []

    class Tallied(habits.Quiz):
        def step(self, action):
            calls.append(action)
            return super().step(action)

    agent = icm.train(Tallied, 256, 0, tmp_path, SMALL | {"env.num_envs": 2})
    assert len(calls) == agent.step == summary(tmp_path)["steps"] == icm.load(tmp_path).step == 256 + 48


@pytest.fixture
def spawning():
    before = multiprocessing.get_start_method()
    multiprocessing.set_start_method("spawn", force=True)
    yield
    multiprocessing.set_start_method(before, force=True)


def test_workers_that_are_spawned_change_nothing(tmp_path, spawning):
    gym.register("RegisteredHere-v0", lambda: Masked())
    ways = {"id": "RegisteredHere-v0", "factory": lambda: Masked()}
    for name, env in ways.items():
        icm.train(env, 256, 0, tmp_path / name, SMALL | {"env": {"num_envs": 2, "subprocesses": True, "workers": 1}})
    icm.train(Masked, 256, 0, tmp_path / "here", SMALL | {"env.num_envs": 2})
    assert outcome(tmp_path / "id") == outcome(tmp_path / "factory") == outcome(tmp_path / "here")


def test_a_worker_that_crashes_as_it_starts_is_noticed(tmp_path):
    with pytest.raises(RunError, match=r"worker process of environment 0 died \(exit code 7\)"):
        icm.train(lambda: os._exit(7), 64, 0, tmp_path, SMALL | {"env.subprocesses": True})
