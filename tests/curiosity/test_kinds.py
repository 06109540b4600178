import random

import numpy as np
import pytest
import torch
from gymnasium import spaces

import icm
from icm import InputError
from icm.config import load_settings
from icm.config.settings import CuriositySettings
from icm.curiosity.scaling import BonusScaler
from icm.curiosity.transitions import Transitions
from icm.envs.making import make_env
from tests.support import ENGINES, SMALL, outcome, trainer_for
from tests.tiny_envs import Counter, Sampled

OWN = "tests.tiny_envs:DistanceBonus"
KINDS, GATES = ("icm", "rnd", "disagreement", "count", "constant", OWN), ("none", "first_visit", "elliptical")
COMBINATIONS = [(kind, gate) for kind in KINDS for gate in GATES if (kind, gate) != ("constant", "none")]


@pytest.mark.parametrize(("kind", "gate"), COMBINATIONS)
def test_every_combination_resumes_exactly(tmp_path, kind, gate):
    number = COMBINATIONS.index((kind, gate))
    curiosity = {"kind": kind, "episodic": gate, "noveld": 0.5, "yields": True, "value_head": number % 3 == 0}
    settings = SMALL | {"curiosity": curiosity, "engine": ENGINES[number % 2], "env.num_envs": 2, "env.kwargs.size": 4}
    icm.train("OpenFrozenLake-v0", 512, 0, tmp_path / "alone", settings)
    icm.train("OpenFrozenLake-v0", 512, 0, tmp_path / "resumed", settings, callback=lambda update: update.step < 256)
    icm.resume(tmp_path / "resumed")
    assert outcome(tmp_path / "resumed") == outcome(tmp_path / "alone")


@pytest.mark.parametrize(("kind", "gate"), COMBINATIONS)
def test_every_combination_scores_mixed_spaces(kind, gate):
    seen = spaces.Dict(a=spaces.Box(0, 255, (6, 6), np.uint8), b=spaces.Discrete(3), c=spaces.Box(-1, 1, (2,)))
    actions = spaces.Tuple([spaces.Discrete(2), spaces.Box(-1, 1, (2,))])
    curiosity = {"kind": kind, "episodic": gate, "normalize": "none"}
    with trainer_for(lambda: Sampled(seen, actions), {"curiosity": curiosity, "env.frame_stack": 2}) as trainer:
        assert trainer.update().metrics["curiosity/bonus_mean"] > 0


def trained_on(curiosity_settings, next_values):
    """Mean scores, after learning that 0 leads to `next_values`: of those transitions, and of unseen ones."""
    learning = {"features": "raw", "measure": "error", "epochs": 200, "lr": 3e-3} | curiosity_settings
    with trainer_for(Counter, {"curiosity": learning}) as trainer:
        pairs = Transitions({"vector": torch.zeros(256, 1)}, {"vector": next_values}, torch.zeros(256, 1))
        trainer.curiosity.learn(pairs, 0)
        unseen = Transitions({"vector": torch.full((256, 1), 5.0)}, {"vector": next_values + 5}, pairs.action)
        return [trainer.curiosity.model_scores(rows)[0].mean().item() for rows in (pairs, unseen)]


def test_noise_fools_the_forward_error_and_not_the_ensemble():
    coin = torch.tensor([[-1.0], [1.0]]).repeat(128, 1)
    assert trained_on({"kind": "icm"}, coin)[0] == pytest.approx(0.5, abs=0.01)
    familiar, unseen = trained_on({"kind": "disagreement"}, coin)
    assert familiar < 1e-3
    assert unseen > 0.1


def test_a_count_is_of_raw_observations_and_choices():
    with trainer_for(Counter, {"curiosity.kind": "count"}) as trainer:
        seen = {"vector": torch.tensor([[5.0], [5], [5], [5], [6]])}
        pairs = Transitions(seen, seen, torch.tensor([[0.0], [0], [0], [1], [0]]))
        assert trainer.curiosity.model_scores(pairs)[0].tolist() == [1] * 5
        trainer.curiosity.learn(pairs, 0)
        trainer.policy.normalizer.update(seen)
        assert trainer.curiosity.model_scores(pairs)[0].tolist() == pytest.approx([0.5] * 3 + [0.5**0.5] * 2)


@pytest.mark.parametrize("kind", ["rnd", OWN])
def test_familiar_observations_score_lower(kind):
    familiar, unseen = trained_on({"kind": kind}, torch.full((256, 1), 0.3))
    assert familiar * 100 < unseen


@pytest.mark.parametrize(
    ("curiosity", "message"),
    [
        ({"kind": "rdn"}, "Did you mean 'rnd'"),
        ({"kind": "constant", "episodic": "none"}, "set curiosity.episodic"),
        ({"kind": OWN, "kwargs": {"powr": 1}}, "failed with TypeError.*powr"),
        ({"gamma": 0.5}, "need curiosity.value_head"),
        ({"episodic": "elliptical", "feature_size": 2000}, "at most 1024 features"),
        ({"kind": "rnd", "feature_size": None}, "no network to imitate"),
    ],
)
def test_a_wrong_choice_is_explained(curiosity, message):
    with pytest.raises(InputError, match=message), trainer_for(Counter, {"curiosity": curiosity}):
        pass


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("across", "bonus_values"), [(False, [0.75, 0.5]), (True, [1.0, 1.0])])
def test_the_bonus_has_a_value_and_a_discount_of_its_own(engine, across, bonus_values):
    curiosity = {"kind": "constant", "episodic": "first_visit", "normalize": "none", "scale": 0.5, "decay": 0}
    curiosity |= {"value_head": True, "gamma": 0.5, "across_episodes": across}
    learning = {"rollout.gamma": 0.9, "ppo.lr": 0.02, "ppo.epochs": 5, "total_steps": 2500, "engine": engine}
    raw = {"env.normalize_obs": False, "env.normalize_reward": False}
    with trainer_for(lambda: Counter(length=2), learning | raw | {"curiosity": curiosity}) as trainer:
        while not trainer.progress.finished:
            trainer.update()
        values = trainer.policy.critic(torch.tensor([[0.0], [1.0]]))
    assert values.T.flatten().tolist() == pytest.approx([1.9, 1.0, *bonus_values], abs=0.02)


def test_the_bonus_yields_as_episodes_succeed_and_returns_when_they_fail():
    scaler, scales = BonusScaler(CuriositySettings(scale=2, decay=0, yields=True)), []
    for successes in ([], [True] * 25, [True] * 100, [False] * 50):
        scaler.note_episodes(successes)
        scales.append(scaler.scale_at(0.5))
    assert scales == [2, 1.5, 0, 1]


def test_the_open_lake_pays_for_a_shortest_path_only():
    env = make_env(load_settings(values={"env.id": "OpenFrozenLake-v0"}).env)
    endings = []
    for path in ([1] * 11 + [2] * 11, [0] + [1] * 11 + [2] * 10):
        env.reset(seed=0)
        endings.append([env.step(action) for action in path][-1][1:3])
    assert endings == [(1, True), (0, False)]


def test_the_tv_shows_fresh_noise_only_while_it_is_watched():
    wrapper = {"icm.envs.wrappers:NoisyTV": {"idle_action": 0}}
    env = make_env(load_settings(values={"env": {"id": "OpenFrozenLake-v0", "wrappers": [wrapper]}}).env)

    def watch():
        env.reset(seed=1)
        return [(obs["obs"], obs["tv"].tobytes()) for obs, *_ in map(env.step, (4, 4, 2))]

    first, second, moved = watch()
    assert (first[0], second[0], moved) == (0, 0, (1, bytes(32)))
    assert len({first, second}) == 2
    assert watch() == [first, second, moved]


def test_counts_go_on_after_the_models_have_stopped_learning():
    with trainer_for(Counter, {"curiosity": {"kind": "count", "learn_steps": 0}}) as trainer:
        trainer.update()
    assert trainer.curiosity.bonus.counts.sum() == 64


class Restless(torch.nn.Module):
    """It draws from every global generator, and changes as it scores."""

    def __init__(self, observation_space, action_size):
        super().__init__()
        self.calls = 0

    def score(self, obs, next_obs, action):
        self.calls += 1
        return (torch.rand(len(action)) + random.random() + np.random.rand()) ** self.calls


def test_your_own_bonus_repeats_itself_and_is_not_changed_by_a_gif(tmp_path):
    settings = SMALL | {"curiosity.kind": f"{__name__}:Restless", "env.kwargs.size": 4}
    icm.train("DeepSea-v0", 192, 0, tmp_path / "plain", settings)
    torch.rand(1), random.random(), np.random.rand()
    icm.train("DeepSea-v0", 192, 0, tmp_path / "gif", settings | {"evaluation": {"every_steps": 64, "gif": True}})
    assert outcome(tmp_path / "plain") == outcome(tmp_path / "gif")


def batch_norm(observation_space):
    return torch.nn.BatchNorm1d(observation_space.shape[0])


def test_random_features_stay_as_they_are_with_batch_norm():
    with trainer_for(Counter, {"curiosity.features": "random", "policy.encoder": f"{__name__}:batch_norm"}) as trainer:
        trainer.update()
    assert trainer.curiosity.bonus.features.encoder.module.num_batches_tracked == 0


def test_noveld_compares_distances_and_not_their_squares():
    settings = {"curiosity": {"features": "raw", "measure": "error", "noveld": 0.5}, "env.normalize_obs": False}
    with trainer_for(Counter, settings) as trainer:
        trainer.curiosity.optimizer.weights.zero_()  # so the error's length is the next observation: 1, 2, 3
        trainer.update()
    assert trainer.curiosity.last_novelty[:3, 0].tolist() == [1 - 0.5, 2 - 0.5, 3 - 1]


def test_rnd_whitens_each_pixel():
    space = spaces.Box(100, 103, (8, 8, 3), np.uint8)
    settings = {"curiosity.kind": "rnd", "env.obs_kinds": {"obs": "image"}, "policy.image_features": 4}
    with trainer_for(lambda: Sampled(space, spaces.Discrete(2)), settings) as trainer:
        seen = []
        trainer.curiosity.bonus.target.encoder.images[0][0].register_forward_hook(lambda *call: seen.append(call[2]))
        trainer.update()
    assert seen[0].mean(0).abs().max() < 1e-3 and (seen[0].std(0, correction=0) - 1).abs().max() < 1e-3
