import copy
import threading

import pytest
import torch

import icm
from icm.errors import InputError
from tests.support import SMALL, rows, summary, trainer_for
from tests.tiny_envs import Counter

OVERLAPPED = {"rollout.overlap": True, "curiosity.kind": "none"}


def test_a_rollout_is_collected_during_the_update_before_it_with_the_weights_that_it_began_with(monkeypatch):
    with trainer_for("Pendulum-v1", OVERLAPPED | {"ppo.lr": 0.01}) as trainer:
        has_stepped, collect, update = threading.Event(), trainer.collector.collect, trainer.ppo.update
        monkeypatch.setattr(trainer.collector, "collect", lambda k: (collect(k), k and has_stepped.set())[0])
        monkeypatch.setattr(trainer.ppo, "update", lambda *given: update(*given) if has_stepped.wait(60) else None)
        old = copy.deepcopy(trainer.policy)
        trainer.update()
        rollout = trainer.collect()

    def log_probs(policy):
        outputs = policy.actor(*policy.features(rollout.obs, torch.zeros(64, 0))[0])
        return policy.distribution.log_prob_and_entropy(outputs, None, rollout.action)[0]

    torch.testing.assert_close(rollout.fields.action_log_probs[:, 0], log_probs(old))
    assert not torch.allclose(log_probs(old), log_probs(trainer.policy), atol=1e-3)


def test_no_step_is_taken_or_left_out_beside_those_that_are_counted(tmp_path):
    env, steps = Counter(), []
    step = env.step
    env.step = lambda action: steps.append(action) or step(action)
    icm.train(lambda: env, 320, 0, tmp_path, SMALL | OVERLAPPED)
    assert len(steps) == summary(tmp_path)["steps"] == 320
    assert [int(row["step"]) for row in rows(tmp_path / "episodes.csv")] == list(range(3, 320, 3))


def test_it_learns(tmp_path):
    icm.train("CartPole-v1", 40_000, 0, tmp_path, {"rollout.overlap": True})
    assert summary(tmp_path)["mean_return"] > 100


def test_trials_between_rollouts_are_refused():
    with pytest.raises(InputError, match=r"set rollout\.overlap=false"):
        icm.train("CartPole-v1", settings={"rollout.overlap": True, "stop.success_rate": 0.9})
