import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecCheckNan, VecNormalize

import icm
from icm.sb3 import CuriosityCallback
from tests.tiny_envs import Sampled


class Stairs(gym.Env):
    """Observes its step. It pays 1 a step, and ends after 5, or is cut off after 7."""

    observation_space, action_space = spaces.Box(0, 7, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.full(1, self.steps, np.float32), 1.0, self.steps == 5 and action == 1, self.steps == 7, {}

    def action_masks(self):
        return np.ones(2, bool)


class Buffers(BaseCallback):
    def __init__(self):
        super().__init__()
        self.seen = []

    def _on_step(self):
        return True

    def _on_rollout_end(self):
        self.seen.append(copy.deepcopy(self.model.rollout_buffer))


def small(algorithm, env, policy="MlpPolicy"):
    sizes = {} if algorithm is A2C else {"batch_size": 16, "n_epochs": 1}
    return algorithm("MlpLstmPolicy" if algorithm is RecurrentPPO else policy, env, n_steps=16, seed=0, **sizes)


@pytest.fixture
def batches(monkeypatch):
    """What the callback gives to `compute`, and what it gets."""
    calls, compute = [], icm.IntrinsicReward.compute

    def recorded(self, *batch, **options):
        calls.append((*copy.deepcopy(batch), compute(self, *batch, **options)))
        return calls[-1][-1]

    monkeypatch.setattr(icm.IntrinsicReward, "compute", recorded)
    return calls


@pytest.mark.parametrize("algorithm", [PPO, A2C, MaskablePPO, RecurrentPPO])
def test_the_advantages_are_those_that_sb3_computes_from_reward_plus_bonus(algorithm, batches):
    before, after = Buffers(), Buffers()
    model = small(algorithm, make_vec_env(Stairs, 2)).learn(32, [before, CuriosityCallback({"scale": 0.5}), after])
    (plain,), (curious,), bonus = before.seen, after.seen, batches[0][-1]
    assert np.abs(bonus).max() > 0.1 and np.allclose(curious.rewards, plain.rewards + bonus)
    # SB3's own advantages, with no value beyond the rollout, differ by what the bonus adds.
    added, expected = curious.advantages - plain.advantages, []
    assert np.allclose(curious.returns, curious.advantages + curious.values, atol=1e-5)
    for buffer in (plain, curious):
        buffer.compute_returns_and_advantage(torch.zeros(2), np.ones(2))
        expected.append(buffer.advantages)
    np.testing.assert_allclose(added, expected[1] - expected[0], atol=1e-5)
    assert all(episode["r"] == episode["l"] for episode in model.ep_info_buffer) and model.ep_info_buffer


@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: VecCheckNan(VecNormalize(env, clip_obs=0.5))])
def test_no_pair_spans_a_reset(wrap, batches):
    small(PPO, wrap(make_vec_env(Stairs, 2))).learn(96, CuriosityCallback())
    obs, _, next_obs, is_first, _ = (np.concatenate(part) for part in zip(*batches, strict=True))
    np.testing.assert_array_equal(next_obs, obs + 1)
    assert (is_first == (obs[..., 0] == 0)).all() and is_first.sum() > 10


@pytest.mark.parametrize(("yields", "share"), [(False, 0.03), ("auto", 0)])
def test_under_vecnormalize_the_bonus_is_sized_to_the_reward_as_it_is_now(yields, share):
    env, curiosity = VecNormalize(make_vec_env(Stairs, 2)), icm.sb3.CuriosityCallback({"yields": yields})
    small(PPO, env).learn(320, curiosity)
    assert curiosity.intrinsic._scaler.scale_at(0) == pytest.approx(share * env.normalize_reward(np.ones(1))[0])
    assert "step_wait" not in vars(env.venv)


def test_learned_places_are_trained():
    curiosity = CuriosityCallback({"curiosity.episodic": "places"})
    model = small(PPO, "MountainCar-v0").learn(16, curiosity)
    places = curiosity.intrinsic._curiosity.episodic.model.features
    before = copy.deepcopy(places.state_dict())
    model.learn(16, curiosity)
    after = places.state_dict()
    assert any(not torch.equal(before[name], after[name]) for name in before)


def test_with_no_bonus_it_is_sb3s_own_run():
    weights = [
        small(PPO, make_vec_env(Stairs, 2)).learn(96, callback).policy.parameters_to_vector()
        for callback in (None, CuriosityCallback({"scale": 0}), CuriosityCallback({"scale": 0.5}))
    ]
    assert (weights[0] == weights[1]).all() and (weights[0] != weights[2]).any()


def test_the_reward_can_be_left_out():
    after = Buffers()
    small(PPO, "Acrobot-v1").learn(16, [CuriosityCallback({"scale": 0, "extrinsic_weight": 0}), after])
    assert not after.seen[0].rewards.any()


def test_pictures_in_a_dict_and_continuous_actions(batches):
    observations = spaces.Dict(camera=spaces.Box(0, 255, (36, 36, 3), np.uint8), cell=spaces.Discrete(4))
    env = gym.wrappers.TimeLimit(Sampled(observations, spaces.Box(-0.1, 0.1, (2,))), 5)
    small(A2C, env, "MultiInputPolicy").learn(16, CuriosityCallback())
    obs, actions, *_, bonus = batches[0]
    assert obs["camera"].shape == (16, 1, 3, 36, 36) and np.abs(actions).max() == np.float32(0.1) and bonus.any()


def test_its_state_loads_before_learning_starts(tmp_path, batches):
    first, second = CuriosityCallback({"scale": 0.5}), CuriosityCallback({"scale": 0.5})
    small(PPO, make_vec_env(Stairs, 2)).learn(64, first)
    torch.save(first.state_dict(), tmp_path / "curiosity.pt")
    second.load_state_dict(torch.load(tmp_path / "curiosity.pt"))
    for callback in (first, second, CuriosityCallback({"scale": 0.5})):
        small(PPO, make_vec_env(Stairs, 2)).learn(32, callback)
    going_on, loaded, fresh = (batch[-1] for batch in batches[-3:])
    assert (going_on == loaded).all() and (going_on != fresh).any()


def test_an_off_policy_algorithm_is_refused():
    with pytest.raises(icm.InputError, match=r"on-policy .* not DQN"):
        DQN("MlpPolicy", Stairs(), buffer_size=10).learn(4, CuriosityCallback())
