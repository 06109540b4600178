import pytest
import torch
from gymnasium import spaces

from icm.learners.aids import Aids
from icm.ppo.ppo import Steering
from tests.support import trainer_for
from tests.tiny_envs import Sampled

NO_CRITIC = {"replay.ratio": 0}


class Paid(Sampled):
    """Each step pays `usual`, plus `shaping` times its number, and every so many pay 1 more."""

    def __init__(self, every, usual=0, shaping=0):
        super().__init__(spaces.Discrete(50), spaces.Discrete(2), length=200)
        self.every, self.usual, self.shaping = every, usual, shaping

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, self.usual + self.shaping * self.t + (self.t % self.every == 0), *rest


@pytest.mark.parametrize(
    ("task", "settings", "scale"),
    [
        ((25,), NO_CRITIC, 0.1 / 4),
        ((25, 1), NO_CRITIC, 0.1 / 4),  # the pay for staying alive is no prize
        ((25, -2), NO_CRITIC, 0.1),  # nor is a smaller cost
        ((25, 0, 0.01), NO_CRITIC, 0.1),
        ((100,), NO_CRITIC, 0.1),
        ((25,), {}, 0.1),
        ((25,), NO_CRITIC | {"curiosity.scale": 0.3}, 0.3),
        ((25,), NO_CRITIC | {"curiosity.extrinsic_weight": 0}, 0.1),
    ],
)
def test_with_no_critic_the_bonus_shrinks_as_prizes_get_frequent(task, settings, scale):
    with trainer_for(lambda: Paid(*task), {"rollout.num_steps": 200, "curiosity.clip": 100} | settings) as trainer:
        rollout = trainer.collect()
        trainer.reward_scaler(rollout)
        trainer.learn(rollout)
        assert float(torch.std(rollout.fields.bonus)) == pytest.approx(scale, rel=0.01)


@pytest.mark.parametrize(("new_starts", "share", "trace"), [(0, 1, 0.95), (1, 1, 0.8), (0, 0.25, 0.725), (1, 0.9, 0.8)])
def test_the_trace_shortens_in_new_levels_and_among_prizes(new_starts, share, trace):
    assert Aids(Steering()).steering_at(10_000, new_starts, share).gae_lambda == pytest.approx(trace)
