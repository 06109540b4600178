"""Runs that fall short for known reasons. The account must name each, and following its command must help."""

import shlex
from contextlib import chdir

import numpy as np
import pytest

import icm
from icm.analysis.outcome import is_rising
from icm.analysis.report import write_report
from icm.analysis.runs import Run
from icm.analysis.shortfalls import shortfall
from icm.config import load_settings
from tests.support import cli, rows, summary

FIELD = "tests.analysis.short_tasks:Field"
QUICK = {"rollout.num_steps": 512, "env.cost": "cheap"}


def account(folder, steps, settings=None, task="Field", **kwargs):
    icm.train(FIELD.replace("Field", task), steps, 0, folder, QUICK | {"env.kwargs": kwargs} | (settings or {}))
    return summary(folder)["account"]


def follow(command, *more):
    words = shlex.split(command)
    assert cli(*words[words.index("icm") + 1 :], *more).exit_code == 0


def test_a_healthy_run_gets_no_advice(tmp_path):
    told = account(tmp_path, 12_000, bays=True)
    assert (told["cause"], told["try"], told["agent"]["success_rate"]) == (None, None, 1)
    assert told["random_play"]["success_rate"] < 0.5 and told["first_reward"] == told["first_success"] < 2000
    assert sum(told["steps"].values()) == summary(tmp_path)["steps"]
    assert sum(told["wins"].values()) > 2 and sum(told["end_reasons"].values()) == pytest.approx(1)


def test_too_few_steps(tmp_path):
    told = account(tmp_path, 4000, size=60, max_steps=400)
    assert told["cause"] == "still_improving"
    follow(told["try"])
    assert summary(tmp_path)["steps"] > 11_000


@pytest.mark.parametrize(
    ("settings", "kwargs", "remedy"),
    [({}, {"max_steps": 6}, "env.kwargs.max_steps=18"), ({"env.max_episode_steps": 6}, {}, "env.max_episode_steps=18")],
)
def test_a_time_limit_that_is_too_short(tmp_path, settings, kwargs, remedy):
    told = account(tmp_path / "short", 8000, settings, **kwargs)
    assert told["cause"] == "time_limit" and told["try"].endswith(remedy)
    assert told["end_reasons"] == {"time_limit": 1} and told["first_reward"] is None
    follow(told["try"], "--out", tmp_path / "longer")
    assert summary(tmp_path / "longer")["account"]["first_success"]


@pytest.mark.parametrize("settings", [{}, {"env.max_episode_steps": 6}, {"env.max_episode_steps": 18}])
def test_a_limit_that_no_setting_can_raise(tmp_path, settings):
    told = account(tmp_path, 8000, settings, "wrapped_in_a_limit")
    assert told["cause"] == "time_limit" and told["evidence"].endswith("Raise it in your code.")


def test_a_time_limit_that_is_reported_as_termination(tmp_path):
    assert account(tmp_path, 8000, task="DoneInTime", max_steps=6)["try"].endswith("env.kwargs.max_steps=18")


def test_a_full_archive_is_not_taken_for_the_end_of_discovery(tmp_path):
    """Each episode deals a new map, whose many items no early policy delivers."""
    settings = QUICK | {"env.kwargs.items": 12, "exploration.memory_mb": 4, "policy.centred_maps": False}
    icm.train("benchmarks.tasks.jobs:Warehouse", 12_000, 0, tmp_path, settings | {"replay.ratio": 0})
    cells = [int(row["exploration/cells"]) for row in rows(tmp_path / "progress.csv") if row["exploration/cells"]]
    assert cells != sorted(cells) and summary(tmp_path)["account"]["cause"] == "still_improving"


def test_a_decoy_is_not_taken_for_a_broken_flag(tmp_path):
    assert account(tmp_path, 6000, task="NearExit", size=200, max_steps=1000)["cause"] == "still_improving"


def test_an_observation_that_hides_the_goal(tmp_path):
    assert account(tmp_path, 12_000, bays=True, shows_goal=False)["cause"] == "hidden_state"
    assert summary(tmp_path)["findings"]["twins"]["paid_share"] == pytest.approx(1 / 3, abs=0.12)


@pytest.mark.parametrize("says_what_success_is", [{}, {"env.success_return": 1}])
def test_luck_on_the_way_is_not_taken_for_a_fault(tmp_path, says_what_success_is):
    icm.train("FrozenLake-v1", 12_000, 0, tmp_path, QUICK | says_what_success_is)
    assert summary(tmp_path)["account"]["cause"] in (None, "still_improving")


def test_a_reward_that_can_be_farmed(tmp_path):
    told = account(tmp_path / "farm", 12_000, berries=0.5)
    assert told["cause"] == "reward_farmed" and "--stochastic" not in cli("evaluate", tmp_path / "farm").stderr
    follow(told["try"], "--out", tmp_path / "cured")
    assert summary(tmp_path / "cured")["account"]["agent"]["success_rate"] == 1


def test_a_flag_that_can_never_hold(tmp_path):
    assert account(tmp_path, 12_000, flags=False)["cause"] == "never_succeeds"


def test_a_mark_above_every_return(tmp_path):
    with chdir(tmp_path):
        icm.train(
            "FrozenLake-v1", 12_000, 0, "run", QUICK | {"env.success_return": 10, "env.kwargs.is_slippery": False}
        )
    told = summary(tmp_path / "run")["account"]
    assert told["cause"] == "never_succeeds" and "env.success_return=0.9" in told["try"]


def test_the_terminal_and_the_page_give_the_same_account(tmp_path):
    flags = ["--set", "env.kwargs.max_steps=6", "--set", "rollout.num_steps=512"]
    said = cli("train", "--env", FIELD, "--steps", "8k", *flags, "--out", tmp_path).stderr
    write_report([tmp_path], tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    for text in (said, page):
        assert "Random play" in text and "time_limit 100%" in text and "--set env.kwargs.max_steps=18" in text
    charts = [page.index(f'class="card {name}"') for name in ("success", "learning", "trials", "endings", "steps")]
    assert charts == sorted(charts) and charts[-1] < page.index('class="summary"')


def told_by_figures(folder, lengths, judged, verdict):
    """Each step costs 1, and an episode of under 100 steps has succeeded."""
    episodes = {"step": lengths.cumsum(), "length": lengths, "return": -1.0 * lengths, "success": 1.0 * (lengths < 100)}
    progress = {"step": episodes["step"][29::30], "ending/time_limit": np.full(10, 2 / 3)}
    progress |= {"judge/return": np.full(10, judged, float), "exploration/first_success": np.full(10, 90)}
    agent = {"mean_return": verdict, "success_rate": 0.3, "episodes": 30}
    return Run(folder, load_settings(), {"agent": agent}, episodes, progress)


@pytest.mark.parametrize(("verdict", "rises"), [(-76, False), (-50, True)])
def test_an_unlucky_early_match_does_not_make_a_level_score_rise(tmp_path, verdict, rises):
    assert is_rising(told_by_figures(tmp_path, np.tile([50, 100], 150), -100, verdict)) == rises


@pytest.mark.parametrize(("agents_return", "cause"), [(-97, "time_limit"), (-500, "still_improving")])
def test_the_time_limit_is_not_blamed_for_an_agent_below_random_play(tmp_path, agents_return, cause):
    """A third of the episodes succeed, in 90 to 99 steps of 100. Random play returns about -98."""
    lengths = np.where(np.arange(300) % 3, 100, 90 + np.arange(300) % 10)
    assert shortfall(told_by_figures(tmp_path, lengths, agents_return, agents_return)).cause == cause
