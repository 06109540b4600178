"""Parts written outside the package train with it."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from icm.assembly.parts import Additions
from icm.config.settings import CuriositySettings
from icm.curiosity.curiosity import Curiosity
from icm.curiosity.inputs import Blueprint
from icm.curiosity.transitions import Transitions
from icm.envs.spaces.actions import ActionLayout
from icm.envs.spaces.observations import ObservationLayout
from icm.envs.spaces.spaces import Spaces
from icm.envs.stepping.routes import Route
from icm.nets.normalizer import ObservationNormalizer
from tests.support import trainer_for
from tests.tiny_envs import Counter, Masked


class PaysForActionOne(torch.nn.Module):
    def __init__(self, observation_space, action_size):
        super().__init__()

    def score(self, obs, next_obs, action):
        return action[:, 1]


class ReplaysTwoSteps:
    """After each episode it replays two steps from that one's seed."""

    def __init__(self):
        self.kept = []

    def take_turn(self, finished, course):
        course.follow(Route(finished.seed, np.zeros((2, 1), np.float32)))

    def keep(self, trace):
        self.kept.append(trace)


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
def test_a_guest(env):
    settings = {"rollout.num_steps": 16, "env": env | {"coordinates": ["obs.0", "obs.0"]}}
    with trainer_for(lambda: Counter(length=5), settings, Additions(guest := ReplaysTwoSteps())) as trainer:
        update, count = trainer.update(), trainer.storage.num_envs
        seen = trainer.storage.fields.obs["vector"][1:-1, -1, 0].tolist()
    assert seen == [1, 2, 3, 4, 0] * 3
    assert update.step == (16 + 3 * 2) * count  # the guest's steps count
    assert [trace.obs["vector"][:, 0].tolist() for trace in guest.kept] == [[0, 1, 2]] * 3 * count
    assert [episode.length for episode in update.episodes] == [5] * 3 * count  # and its episodes do not
    assert [row[3] for row in trainer.table_rows["visits.csv"]] == [visits * count for visits in (4, 3, 3, 3, 3)]


def test_a_route_takes_no_masked_action():
    class Blind(ReplaysTwoSteps):
        def take_turn(self, finished, course):
            self.trace = course.follow(Route(7, np.zeros((9, 1), np.float32)))

    with trainer_for(Masked, {}, Additions(source := Blind())) as trainer:
        trainer.update()
    taken = source.trace.actions[:, 0].astype(int)
    assert source.trace.ending and source.trace.allowed[np.arange(6), taken].all() and taken.any()


@pytest.mark.parametrize("episodic", ["none", "first_visit", "elliptical", "places"])
@pytest.mark.parametrize(("kind", "features"), [("icm", "inverse"), ("disagreement", "random"), ("rnd", "raw")])
def test_curiosity_needs_only_spaces_and_its_own_settings(kind, features, episodic):
    layout = ObservationLayout(spaces.Box(-9, 9, (2,)))
    settings = CuriositySettings(kind=kind, features=features, episodic=episodic, epochs=30, measure="error")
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
