import json

import numpy as np
import pytest

import icm
from icm.analysis.outcome import agent_score
from icm.analysis.runs import read_run
from icm.analysis.scores import final_return
from icm.analysis.study import study_runs
from tests.support import SMALL, SMALL_FLAGS, cli, outcome, rows, summary

LINES = "tests.model_based.lines"
# Three rounds of two updates. In each, two real episodes of five steps, each step 0.5 further than in the model.
WINDY = SMALL | {
    "env": {"id": f"{LINES}:SettableLine", "kwargs": {"wind": 0.5, "length": 5}},
    "adapt": {"model": f"{LINES}:SettableLine", "model_kwargs": {"length": 5}, "episodes": 2, "every_steps": 128},
    "adapt.fit_steps": 60,
    "adapt.lr": 0.02,
    "adapt.hidden": [8],
    "evaluation.starts": [{"options": {"x": 1000}}],
    "curiosity.kind": "none",
    "engine": "torch",
    "total_steps": 384,
}
WIND_ERROR = 0.5 * 2**0.5  # in the state, and so in the reward too


def adapt(out, callback=None, **changes):
    (config := out.with_suffix(".json")).write_text(json.dumps(WINDY))
    settings = {key.replace("__", "."): value for key, value in changes.items()}
    return icm.train(out=out, config=config, settings=settings, callback=callback).folder


def column(path, name):
    return [float(row[name]) for row in rows(path) if row[name]]


@pytest.fixture(scope="module")
def windy(tmp_path_factory):
    return adapt(tmp_path_factory.mktemp("windy") / "run")


def test_real_model_and_evaluation_steps_are_counted_apart(windy):
    counts = [summary(windy)[key] for key in ("real_steps", "model_steps", "evaluation_steps", "episodes")]
    assert counts == [30, 384, 15, 6]
    assert column(windy / "progress.csv", "adapt/real_steps") == [10, 10, 20, 20, 30, 30]
    assert column(windy / "episodes.csv", "step") == [64, 64, 192, 192, 320, 320]
    assert column(windy / "model_errors.csv", "real_step") == list(range(1, 31))


def test_a_report_scores_the_last_quarter_of_the_real_episodes(windy):
    assert final_return(read_run(windy)) == column(windy / "episodes.csv", "return")[-1]


def test_each_round_is_evaluated_on_the_starts_in_the_real_environment(windy):
    returns = column(windy / "progress.csv", "eval/mean_return")
    # Five steps from 1000 pay 5000, an odd number for the moves, and 7.5 for the wind.
    assert returns == pytest.approx([5007.5] * 3, abs=15)
    assert {value % 2 for value in returns} == {0.5}


def test_nothing_that_happened_in_the_model_is_told_as_real(windy, tmp_path):
    tags = rows(windy / "progress.csv")[0]
    assert "model_ending/time_limit" in tags and "ending/time_limit" not in tags
    assert "account" not in summary(windy)
    icm.report([windy], html=tmp_path / "page.html")
    assert "Random play" not in (tmp_path / "page.html").read_text()


def test_the_table_of_seeds_scores_an_agent_by_its_last_evaluation(windy):
    assert agent_score(read_run(windy)) == (column(windy / "progress.csv", "eval/mean_return")[-1], None, 1)


def test_the_models_error_is_logged_and_the_residual_removes_it(windy):
    assert column(windy / "progress.csv", "adapt/model_error") == pytest.approx([WIND_ERROR] * 3)
    first, *later = column(windy / "progress.csv", "adapt/corrected_error")
    assert first == pytest.approx(WIND_ERROR)
    assert max(later) < 0.1


def test_a_true_model_is_never_wrong_even_through_wrappers(tmp_path):
    wrappers = [{"RescaleAction": {"min_action": -5, "max_action": 5}}, {"FrameStackObservation": {"stack_size": 2}}]
    env = {"id": "Pendulum-v1", "kwargs": {}, "wrappers": wrappers, "max_episode_steps": 20}
    changes = {"adapt": {"model": "pendulum", "model_kwargs": {}}, "evaluation.starts": [0], "total_steps": 64}
    assert column(adapt(tmp_path / "run", env=env, **changes) / "model_errors.csv", "error") == [0] * 40


def test_a_real_environment_may_show_only_its_observation(tmp_path):
    folder = adapt(tmp_path / "run", env__id=f"{LINES}:Line", total_steps=64)
    assert column(folder / "progress.csv", "adapt/model_error") == pytest.approx([WIND_ERROR])


def test_real_steps_stop_at_their_budget(tmp_path):
    folder = adapt(tmp_path / "run", adapt__max_real_steps=13, adapt__corrections=None)
    assert [summary(folder)[key] for key in ("real_steps", "episodes", "model_steps")] == [13, 2, 384]


@pytest.mark.parametrize(
    ("changes", "stop"),
    [
        ({"adapt__corrections": ["penalty", "residual"], "adapt__threshold": 0.001, "curiosity__kind": "icm"}, 192),
        ({"adapt__model": "learned", "env__num_envs": 2, "env__starts": [{"state": [3]}]}, 128),
    ],
)
def test_a_resumed_run_is_the_unbroken_one(tmp_path, changes, stop):
    whole, parts = adapt(tmp_path / "a", **changes), adapt(tmp_path / "b", lambda up: up.step < stop, **changes)
    assert summary(parts)["steps"] == stop
    assert cli("resume", parts).exit_code == 0
    assert outcome(parts) == outcome(whole)
    assert rows(parts / "model_errors.csv") == rows(whole / "model_errors.csv")
    assert summary(parts)["evaluation_steps"] == summary(whole)["evaluation_steps"]


def test_the_stored_steps_rule_out_another_model_on_resume(tmp_path):
    config = adapt(tmp_path / "run", lambda update: False) / "config.yaml"
    config.write_text(config.read_text().replace("model_kwargs:\n    length: 5", "model_kwargs: {wind: 1}"))
    assert "adapt.model_kwargs cannot change" in cli("resume", tmp_path / "run", "--trust").stderr


@pytest.mark.parametrize(
    ("env", "model", "message"),
    [
        ("CartPole-v1", None, "adapt needs a model"),
        ("CartPole-v1", "lerned", "Did you mean 'learned'"),
        ("CartPole-v1", "Pendulum-v1", "The model Pendulum-v1 has the observation space Box"),
        ("MountainCar-v0", "MountainCarContinuous-v0", "has the action space Box"),
        (f"{LINES}:SettableLine", f"{LINES}:Line", f"The state of the model {LINES}:Line cannot be set"),
        (f"{LINES}:SettableLine", f"{LINES}:LineWithClock", "LineWithClock has 2 number(s), but"),
        (f"{LINES}:Line", f"{LINES}:LineWithClock", f"the real environment {LINES}:Line cannot be read"),
        (f"{LINES}:SettableLine", f"{LINES}:lagging_line", "Name that wrapper in env.wrappers"),
        ("MiniGrid-Empty-5x5-v0", "learned", "cannot predict the observation 'mission'"),
    ],
)
def test_a_model_that_cannot_serve_is_refused_by_name(tmp_path, env, model, message):
    result = cli("adapt", "--env", env, "--set", f"adapt.model={model}", "--out", tmp_path / "run")
    assert result.exit_code == 2
    assert message in result.stderr.splitlines()[-1]
    assert not (tmp_path / "run").exists()


def test_the_preset_leaves_an_ordinary_agent_and_a_report_that_shows_the_ice(tmp_path):
    run, quick = tmp_path / "run", ["--set", "engine=torch", "--set", "adapt.episodes=20", "--steps", 64]
    result = cli("adapt", "--config", "icy-grid", *SMALL_FLAGS, *quick, "--out", run)
    assert "64 model steps and 1,000 real steps" in result.stderr
    assert cli("evaluate", run, "--episodes", 1).exit_code == 0
    assert cli("play", run, "--gif", tmp_path / "a.gif", "--max-steps", 2).exit_code == 0
    (maps,) = study_runs([run]).tasks[0].errors
    y, x = np.nonzero(maps.panels["The model as given"] > 0)
    assert {4} <= set(x + maps.x.low + 0.5) <= {4, 5, 6}
    assert set(y + maps.y.low + 0.5) <= set(range(1, 8))
    assert cli("report", run, "--html", tmp_path / "report.html").exit_code == 0
    assert "Where the model was wrong" in (tmp_path / "report.html").read_text(encoding="utf-8")
