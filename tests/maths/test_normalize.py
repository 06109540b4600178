import pytest
import torch

from icm.maths.normalize import RewardNormalizer, RunningMoments, standardize


def test_moments_of_values_near_1000_match_the_whole_data():
    data = 1000 + 0.01 * torch.randn(300, 2, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    moments = RunningMoments(2)
    for part in data.split([1, 99, 200]):
        moments.update(part)
    torch.testing.assert_close(moments.mean, data.mean(0))
    torch.testing.assert_close(moments.variance, data.var(0, correction=0), rtol=1e-6, atol=0)


@pytest.mark.parametrize("values", [[0.1] * 7, [3.0]])
def test_equal_values_standardize_to_zero(values):
    assert standardize(torch.tensor(values)).abs().max() < 1e-6


def test_discounted_sums_carry_across_rollouts_and_stop_at_episode_starts():
    normalizer = RewardNormalizer(num_envs=1, gamma=0.5)
    normalizer(torch.tensor([4.0, 4.0]).view(2, 1, 1), torch.tensor([0.0, 1.0]).view(2, 1, 1))
    scaled = normalizer(torch.tensor([4.0, -1.0]).view(2, 1, 1), torch.tensor([1.0, 0.0]).view(2, 1, 1))
    spread = 9.5**0.5  # of the sums 4, 6, 7 and -1
    assert scaled.flatten().tolist() == pytest.approx([4 / spread, -1 / spread])


def test_large_steady_rewards_keep_their_order():
    scaled = RewardNormalizer(1, 0.99)(torch.tensor([1000.0, 1001.0]).view(2, 1, 1), torch.zeros(2, 1, 1))
    assert scaled[0] < scaled[1]
