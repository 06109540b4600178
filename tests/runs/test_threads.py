"""`threads: auto` gives the same run on any number of cores."""

import threading

import pytest

import icm
from icm.learners.replay import ReplayLearner
from tests.exploration.tasks import Yard
from tests.support import outcome

QUICK = {"rollout.num_steps": 512, "ppo.epochs": 2, "env.cost": "cheap", "policy.hidden": [32]}


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("Pendulum-v1", {"replay.ratio": 32}),
        ("CartPole-v1", {"exploration.memory_mb": 0.15}),
        (Yard, {"replay.ratio": 16}),
    ],
    ids=["a body", "a store that wraps around", "goals"],
)
def test_the_weights_are_the_same_with_helpers(tmp_path, monkeypatch, env, settings):
    threads, learn_from = {}, ReplayLearner._learn_from

    def noted(*arguments):
        threads.setdefault(cores, set()).add(threading.current_thread() is threading.main_thread())
        return learn_from(*arguments)

    monkeypatch.setattr(ReplayLearner, "_learn_from", noted)
    for cores in (1, 8):
        monkeypatch.setattr("icm.runs.learner.usable_cores", lambda count=cores: count)
        icm.train(env, 8000, 0, tmp_path / str(cores), QUICK | settings)
    assert threads == {1: {True}, 8: {False}}
    assert outcome(tmp_path / "1") == outcome(tmp_path / "8")
