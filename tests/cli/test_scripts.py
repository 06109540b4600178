"""Scripts and random play in an agent's place, the ways that episodes end, and showing failures."""

import json

import gymnasium as gym
import numpy as np
import pytest

import icm
from tests.analysis.short_tasks import Field
from tests.support import SMALL, cli, summary

TASKS, HERE = "tests.analysis.short_tasks", "tests.cli.test_scripts"
BAYS = ["--env", f"{TASKS}:Field", "--set", "env.kwargs.bays=true"]
HOSTILE = "<b>hit</b> the\x1b[2J wall"


class Explained(Field):
    def step(self, action):
        *result, info = super().step(action)
        return *result, info | {"end_reason": HOSTILE, "action_mask": np.array([0, 1, 1, 1])}


class Echo(gym.Env):
    """Pays its action."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Box(-0.3, 7, (1,))

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        assert action in self.action_space
        return 0, action[0], True, False, {}


ANSWERS = {
    "up": 0,
    "nine": 9,
    "half": 0.5,
    "nothing": None,
    "low": [-0.3],
    "high": [7.1],
    "pair": [1, 2],
    "nan": [np.nan],
}
answers = type("Answers", (), {name: staticmethod(lambda obs, value=value: value) for name, value in ANSWERS.items()})


def broken(obs):
    return obs["place"]


def evaluated(*arguments):
    return json.loads(cli("evaluate", "--json", *arguments).stdout)


@pytest.mark.parametrize("name", ["to_the_goal", "Field.own_method"])
def test_a_script_is_evaluated_with_no_run(name):
    result = evaluated("--env", f"{TASKS}:Field", "--set", "env.kwargs.size=7", "--policy", f"{TASKS}:{name}")
    assert (result["mean_length"], result["end_reasons"], result["step"]) == (12, {"success": 20}, None)


def test_endings_are_success_failure_and_the_time_limit():
    result = evaluated(*BAYS, "--policy", "random", "--episodes", 60)
    assert set(result["end_reasons"]) == {"success", "failure", "time_limit"}
    assert result["end_reasons"]["success"] == sum(result["successes"]) == sum(result["returns"])
    assert result == evaluated(*BAYS, "--policy", "random", "--episodes", 60)
    assert evaluated("--env", "CartPole-v1", "--policy", "random")["end_reasons"] == {"terminated": 20}


def test_a_reason_is_the_users_text_and_random_play_keeps_to_the_mask():
    arguments = "--env", f"{HERE}:Explained", "--policy", "random"
    assert evaluated(*arguments)["end_reasons"] == {HOSTILE: 20}
    shown = cli("evaluate", *arguments).stdout
    assert "20 x '<b>hit</b> the\\x1b[2J wall'" in shown and "\x1b" not in shown


def test_an_action_at_its_bound_arrives_as_the_space_has_it():
    assert evaluated("--env", f"{HERE}:Echo", "--policy", f"{HERE}:answers.low")["returns"][0] == np.float32(-0.3)


@pytest.mark.parametrize(
    ("env", "policy", "code", "message"),
    [
        (
            "Explained",
            "answers.up",
            2,
            "In step 2, the policy tests.cli.test_scripts:answers.up returned 0, but the action mask",
        ),
        ("Explained", "answers.nine", 2, "holds 9, which is not one of its whole numbers from 0 to 3"),
        ("Explained", "answers.half", 2, "holds 0.5"),
        ("Explained", "answers.nothing", 2, "is not made of numbers"),
        ("Echo", "answers.high", 2, "lies outside the space. The action space is Box(-0.3, 7.0"),
        ("Echo", "answers.pair", 2, "has shape (2,)"),
        ("Echo", "answers.nan", 2, "is not finite"),
        ("Explained", "broken", 1, 'return obs["place"]'),
        ("Explained", "brokn", 2, "Did you mean 'broken'?"),
    ],
)
def test_a_bad_script_is_named_with_its_fault(env, policy, code, message):
    result = cli("evaluate", "--env", f"{HERE}:{env}", "--policy", f"{HERE}:{policy}")
    assert result.exit_code == code and message in result.stderr and "environment failed" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give a run's folder, or --env and --policy."),
        (["run", "--policy", "random"], "not both"),
        (["--policy", "random"], "--policy needs --env"),
        ([*BAYS, "--policy", "random", "--best"], "--best is for a trained agent"),
    ],
)
def test_a_run_and_a_script_exclude_each_other(arguments, message):
    result = cli("evaluate", *arguments)
    assert result.exit_code == 2 and message in result.stderr


def test_play_shows_a_failure_or_says_why_not(tmp_path):
    gif = ["--failures", "--gif", tmp_path / "one.gif"]
    said = cli("play", "--env", f"{TASKS}:Field", "--policy", f"{TASKS}:to_the_goal", *gif).stdout
    assert "No failure to show" in said and not (tmp_path / "one.gif").exists()
    for seed in range(6):
        said = cli("play", *BAYS, "--policy", f"{TASKS}:always_down", "--seed", seed, *gif).stdout
        assert "4 steps, return 0, ended by failure" in said
    result = cli("play", "--env", "CartPole-v1", "--policy", "random", *gif)
    assert result.exit_code == 2 and "needs to know what success is" in result.stderr


def test_a_scripts_episodes_are_a_head_start(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    task = "--env", f"{TASKS}:Field", "--set", "env.kwargs={size: 30, max_steps: 60}"
    said = cli("collect", *task, "--policy", f"{TASKS}:to_the_goal", "--episodes", 3, "--dataset", "script").stdout
    assert "174 steps, with mean return 1" in said and "--demos script-v0" in said
    cli("train", *task, "--demos", "script-v0", "--steps", "8k", "--out", tmp_path / "run")
    assert summary(tmp_path / "run")["agent"]["success_rate"] == 1


def test_an_agent_plays_a_changed_task_unless_its_spaces_change(tmp_path):
    icm.train(f"{TASKS}:Field", 64, 0, tmp_path, SMALL)
    assert evaluated(tmp_path, "--set", "env.kwargs.max_steps=3")["end_reasons"] == {"time_limit": 20}
    result = cli("evaluate", tmp_path, "--env", "CartPole-v1")
    assert result.exit_code == 2 and "trained on actions [choices [4]" in result.stderr
