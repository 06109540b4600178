import math

import gymnasium as gym
import pytest
import torch
from gymnasium import spaces

import icm
from tests.support import SMALL, trainer_for

PLAIN = {"imitation.weight": 0.2, "env.normalize_reward": False, "env.normalize_obs": False, "rollout.gamma": 0.5}


class EveryOther(gym.Env):
    """Five steps, counted in the observation. Every second episode pays 8 at its end."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2)
    episodes = 0

    def reset(self, *, seed=None, options=None):
        self.episodes, self.t = self.episodes + 1, 0
        return [0.0], {}

    def step(self, action):
        self.t += 1
        return [float(self.t)], 8.0 * (self.t == 5 and self.episodes % 2 == 0), self.t == 5, False, {}


class Lock(gym.Env):
    """Seven right choices in a row open it: one random episode in 128."""

    observation_space, action_space = spaces.Discrete(8), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.t, self.right = 0, True
        return 0, {}

    def step(self, action):
        self.t, self.right = self.t + 1, self.right and action == self.t % 2
        return self.t, float(self.t == 7 and self.right), self.t == 7, False, {}


def imitation(trainer):
    return trainer.ppo.extra_losses[0]


@pytest.mark.parametrize("curiosity", [{"kind": "none"}, {"scale": 0.5}, {"scale": 0.5, "value_head": True}])
def test_only_successes_are_kept_whole_across_rollouts_and_without_the_bonus(curiosity):
    with trainer_for(
        EveryOther, PLAIN | {"rollout.num_steps": 2, "env.num_envs": 2, "curiosity": curiosity}
    ) as trainer:
        counts = [trainer.update().metrics["imitation/steps_kept"] for _ in range(8)]
    kept = trainer.memory.kept
    assert counts == [0] * 4 + [10] * 4
    assert kept["obs"]["vector"][:, 0].tolist() == [0, 1, 2, 3, 4] * 2
    assert kept["returns"][:, 0].tolist() == pytest.approx([0.5, 1, 2, 4, 8] * 2, abs=1e-5)


def test_the_limits_keep_an_episodes_last_steps_and_the_newest_episodes():
    with trainer_for(EveryOther, PLAIN | {"imitation.episode_steps": 3, "imitation.steps": 7}) as trainer:
        trainer.update()
    assert trainer.memory.kept["obs"]["vector"][:, 0].tolist() == [4, 2, 3, 4, 2, 3, 4]
    assert len(trainer.memory.recent["action"]) == 3


@pytest.mark.parametrize(
    ("value", "expected"), [(2, 0.2 * math.log(2) + 0.05 * 18), (7.5, 0.1 * math.log(2) + 0.05 * 0.125), (9, 0)]
)
def test_the_loss_counts_only_what_a_return_has_over_the_value(value, expected):
    with trainer_for(EveryOther, PLAIN | {"imitation.episode_steps": 1}) as trainer, torch.no_grad():
        trainer.update()
        trainer.ppo.optimizer.weights.zero_()
        trainer.policy.critic[-1].bias.fill_(value)
        assert float(imitation(trainer)(None)[0]) == pytest.approx(expected, abs=1e-5)


def test_a_rare_success_is_learned_from_sooner(tmp_path):
    def opened(weight):
        settings = SMALL | {"curiosity.kind": "none", "imitation.weight": weight, "ppo.lr": 3e-3, "engine": "torch"}
        returns = []
        icm.train(Lock, 6400, 0, tmp_path / str(weight), settings, callback=lambda u: returns.append(u.mean_return))
        return returns[-1]

    assert opened(1.0) > 0.6 > 0.3 > opened(0.0)


def test_too_much_to_keep_is_refused_before_training():
    with (
        pytest.raises(icm.InputError, match=r"Lower imitation\.steps"),
        trainer_for(Lock, PLAIN | {"imitation.steps": 10**9}),
    ):
        pass


def test_a_success_that_was_cut_off_counts_the_value_beyond():
    cut = {"env.max_episode_steps": 2, "env.success_return": 0, "curiosity.kind": "none", "ppo.lr": 0}
    with trainer_for(EveryOther, PLAIN | cut) as trainer:
        trainer.ppo.optimizer.weights.zero_()
        trainer.policy.critic[-1].bias.data.fill_(-4)
        trainer.update()
    assert trainer.memory.kept["returns"][:4, 0].tolist() == [-1, -2, -1, -2]
