"""`threads: auto` gives the same run on any number of cores."""

import threading
from collections import deque
from types import SimpleNamespace

import pytest

import icm
from icm.learners.replay import ReplayLearner
from tests.exploration.tasks import Yard
from tests.support import outcome

QUICK = {"rollout.num_steps": 512, "ppo.epochs": 2, "env.cost": "cheap", "policy.hidden": [32]}


class LatestThread:
    """An executor that does each job at the last moment: when its result, or a later one, is asked for."""

    def __init__(self, *_, **__):
        self._waiting = deque()

    def submit(self, job):
        results = []

        def result():
            while not results:
                first, its_results = self._waiting.popleft()
                its_results.append(first())
            return results[0]

        self._waiting.append((job, results))
        return SimpleNamespace(result=result, running=lambda: False)

    def shutdown(self, **_):
        assert not self._waiting


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("Pendulum-v1", {"replay.ratio": 128}),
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
    monkeypatch.setattr("icm.system.helper.ThreadPoolExecutor", LatestThread)
    icm.train(env, 8000, 0, tmp_path / "late", QUICK | settings)
    assert outcome(tmp_path / "1") == outcome(tmp_path / "late")
