"""Parts written outside the package train with it."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from icm.config.settings import CuriositySettings
from icm.curiosity.curiosity import Curiosity
from icm.curiosity.inputs import Blueprint
from icm.curiosity.transitions import Transitions
from icm.envs.spaces.actions import ActionLayout
from icm.envs.spaces.observations import ObservationLayout
from icm.envs.spaces.spaces import Spaces
from icm.envs.stepping.routes import Route
from icm.nets.normalizer import ObservationNormalizer
from icm.runs.assembly import Additions
from tests.support import trainer_for
from tests.tiny_envs import Counter, Masked, Recall


class PaysForActionOne(torch.nn.Module):
    def __init__(self, observation_space, action_size):
        super().__init__()

    def score(self, obs, next_obs, action):
        return action[:, 1]


class EveryOtherFromStepTwo:
    """Every other episode begins with the first two steps of the one before."""

    def next_route(self, finished, follow):
        return None if finished.replayed else finished.route(2)


class PrefersActionZero:
    def __init__(self, policy):
        pass

    def prepare(self, rollout):
        return {"mine/endings": len(rollout.endings)}

    def __call__(self, minibatch):
        loss = -minibatch.outputs.log_softmax(1)[:, 0].mean()
        return 10 * loss, {"mine/loss": loss}


def share_of_action_one(settings, additions=None):
    with trainer_for(Counter, {"ppo.lr": 0.01} | settings, additions) as trainer:
        metrics = [trainer.update().metrics for _ in range(12)][-1]
        return float(trainer.storage.action.mean()), metrics


def test_a_bonus():
    curiosity = {"kind": f"{__name__}:PaysForActionOne", "scale": 1, "extrinsic_weight": 0}
    assert share_of_action_one({"curiosity": curiosity})[0] > 0.9


def test_an_extra_loss():
    share, metrics = share_of_action_one({}, Additions(extra_losses=[PrefersActionZero]))
    assert share < 0.1 and metrics["mine/loss"] < 0.1 and metrics["mine/endings"] == 22


@pytest.mark.parametrize("env", [{}, {"num_envs": 2}, {"num_envs": 2, "subprocesses": True}])
def test_a_start_source(env):
    settings = {"rollout.num_steps": 16, "env": env | {"coordinates": ["obs.0", "obs.0"]}}
    with trainer_for(lambda: Counter(length=5), settings, Additions(EveryOtherFromStepTwo())) as trainer:
        update, count = trainer.update(), trainer.storage.num_envs
        seen = trainer.storage.fields.obs["vector"][1:-1, -1, 0].tolist()
    assert seen == [1, 2, 3, 4, 2, 3, 4, 0, 1, 2, 3, 4, 2, 3, 4]
    assert update.step == (16 + 2 * 2) * count  # replayed steps count
    assert [episode.length for episode in update.episodes] == [5] * 2 * count  # and their episodes do not
    assert [row[3] for row in trainer.table_rows["visits.csv"]] == [visits * count for visits in (2, 2, 4, 4, 4)]


def test_a_route_rebuilds_the_memory_and_the_frames_and_survives_a_restore():
    settings = {"policy": {"memory": "gru", "previous_action": True}, "env.frame_stack": 3, "rollout.num_steps": 6}
    additions = Additions(EveryOtherFromStepTwo())
    with trainer_for(Recall, settings, additions) as first, trainer_for(Recall, settings, additions) as second:
        fields = first.collector.collect(0).fields
        torch.testing.assert_close(fields.memory[5], fields.memory[2])
        assert torch.equal(fields.obs["codes"][5], fields.obs["codes"][2]) and fields.memory[5].any()
        first.storage.after_update()
        second.restore(first.state_dict())
        assert first.update().episodes == second.update().episodes == []
        assert first.policy.sha256() == second.policy.sha256()


def test_a_route_takes_no_masked_action():
    class Blind:
        def next_route(self, finished, course):
            self.trace = course.follow(Route(7, np.zeros((9, 1), np.float32)))

    with trainer_for(Masked, {}, Additions(source := Blind())) as trainer:
        trainer.update()
    taken = source.trace.actions[:, 0].astype(int)
    assert source.trace.ended and source.trace.allowed[np.arange(6), taken].all() and taken.any()


@pytest.mark.parametrize("episodic", ["none", "first_visit", "elliptical", "places"])
@pytest.mark.parametrize(("kind", "features"), [("icm", "inverse"), ("disagreement", "random"), ("rnd", "raw")])
def test_curiosity_needs_only_spaces_and_its_own_settings(kind, features, episodic):
    layout = ObservationLayout(spaces.Box(-9, 9, (2,)))
    settings = CuriositySettings(kind=kind, features=features, episodic=episodic, epochs=30)
    blueprint = Blueprint(Spaces(layout, ActionLayout(spaces.Discrete(2))), settings)
    curiosity = Curiosity(blueprint, ObservationNormalizer(layout, enabled=False), seed=0)
    obs = torch.randn(33, 2, generator=torch.Generator().manual_seed(0))
    transitions = Transitions(
        {"vector": obs[:-1]}, {"vector": obs[1:]}, torch.zeros(32, 1), np.append(range(1, 32), -1)
    )
    bonus, _ = curiosity.score(transitions, (torch.arange(32) == 0)[:, None], 0, 0.0)
    before = curiosity.model_scores(transitions)[0].mean()
    curiosity.learn(transitions, 0)
    assert float(bonus.std(correction=0)) == pytest.approx(0.01, rel=1e-3)
    assert curiosity.model_scores(transitions)[0].mean() < before
