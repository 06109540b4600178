import pytest
import torch
from gymnasium import spaces

from icm.config.settings import CuriositySettings
from icm.curiosity.replay import Replay
from icm.curiosity.scaling import BonusScaler
from icm.curiosity.transitions import Transitions
from tests.support import trainer_for
from tests.tiny_envs import Counter, Sampled


def rollout(env, settings=None):
    with trainer_for(env, {"curiosity.measure": "error"} | (settings or {})) as trainer:
        trainer.collector.collect(0)
        return trainer.curiosity, Transitions(*trainer.storage.icm_tuple())


@pytest.mark.parametrize("reaches", [False, True])
def test_the_forward_loss_reaches_the_encoder_only_if_asked(reaches):
    curiosity, pairs = rollout("CartPole-v1", {"curiosity": {"forward_weight": 1, "forward_trains_encoder": reaches}})
    curiosity.bonus.loss(pairs).backward()
    assert any(parameter.grad.any() for parameter in curiosity.bonus.features.parameters()) == reaches
    assert all(parameter.grad.any() for parameter in curiosity.bonus.forward_model.parameters())


def test_features_have_one_length_however_large_the_observation():
    curiosity, pairs = rollout("CartPole-v1")
    for size in (1, 1000):
        features = curiosity.bonus.features({"vector": pairs.obs["vector"] * size + 1})
        assert features.square().mean(1).tolist() == pytest.approx([1] * 64, abs=0.01)


def test_the_replay_is_an_even_sample_of_the_past_with_its_rows_kept_whole():
    torch.manual_seed(0)
    replay = Replay(1000)
    for first in range(0, 10_000, 500):
        numbers = torch.arange(first, first + 500.0)[:, None]
        mixed = replay.mixed_with(Transitions({"vector": numbers}, {"vector": numbers + 1}, -numbers))
    before = mixed.obs["vector"]
    assert torch.equal(before[:500], numbers) and torch.equal(mixed.next_obs["vector"], before + 1)
    assert torch.equal(mixed.action, -before)
    assert before[500:].histc(5, 0, 9500).tolist() == pytest.approx([100] * 5, abs=30)


def test_eight_continuous_actions_give_one_inverse_loss_per_transition():
    curiosity, _ = rollout(lambda: Sampled(spaces.Box(0, 1, (3,)), spaces.Box(-2, 2, (8,))))
    actions = torch.tensor([[0.5], [3.0]]).expand(2, 8)  # the second is felt as 1, the bound
    assert curiosity.bonus.inverse_errors(torch.zeros(2, 8), actions).tolist() == [1.0, 4.0]


def test_the_observation_after_a_reset_does_not_change_the_last_steps_bonus():
    low, high = (rollout(lambda start=start: Counter(start=start)) for start in (0.0, 5.0))
    low, high = (curiosity.model_scores(pairs)[0] for curiosity, pairs in (low, high))
    assert low[2] == high[2]
    assert low[3] != high[3]


def test_with_raw_features_and_a_silent_model_novelty_is_half_the_squared_observation():
    curiosity, pairs = rollout(Counter, {"curiosity.features": "raw"})
    curiosity.optimizer.weights.zero_()
    assert curiosity.model_scores(pairs)[0][:4].tolist() == [0.5, 2.0, 4.5, 0.5]


@pytest.mark.parametrize("features", ["inverse", "random", "raw"])
def test_what_was_learned_becomes_dull_and_the_new_stays_surprising(features):
    curiosity, pairs = rollout(Counter, {"curiosity": {"features": features, "epochs": 150, "lr": 3e-3}})
    encoder_before = [parameter.clone() for parameter in curiosity.bonus.features.parameters()]
    before = curiosity.model_scores(pairs)[0].mean()
    curiosity.learn(pairs, 0)
    unseen = pairs._replace(next_obs={"vector": pairs.next_obs["vector"] - 9})
    assert curiosity.model_scores(pairs)[0].mean() * 20 < min(before, curiosity.model_scores(unseen)[0].mean())
    moved = not all(map(torch.equal, encoder_before, curiosity.bonus.features.parameters()))
    assert moved == (features == "inverse")


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_the_inverse_model_learns_the_action(env):
    curiosity, pairs = rollout(env, {"rollout.num_steps": 256, "curiosity": {"epochs": 300, "lr": 3e-3}})
    curiosity.learn(pairs, 0)
    figures = curiosity.model_scores(pairs)[1]
    assert figures["curiosity/inverse_accuracy"] > 0.85 > 0.6 > figures["curiosity/inverse_chance"]


@pytest.mark.parametrize(
    ("normalize", "expected"), [("none", [1, 3]), ("scaled", [0.5, 1.5]), ("centred", [-0.5, 0.5])]
)
def test_normalisations(normalize, expected):
    scaler = BonusScaler(CuriositySettings(normalize=normalize, scale=0.5))
    assert scaler(torch.tensor([[2.0], [6.0]]), 0.0).flatten().tolist() == pytest.approx(expected)


@pytest.mark.parametrize(("decay", "scales"), [(0, [2, 2, 2]), (0.5, [2, 1, 0]), (1, [2, 1.5, 0.5])])
def test_decay(decay, scales):
    scaler = BonusScaler(CuriositySettings(scale=2, decay=decay))
    assert [scaler.scale_at(progress) for progress in (0, 0.25, 0.75)] == scales
