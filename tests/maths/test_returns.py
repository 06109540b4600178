import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from icm.maths.returns import gae_returns, n_step_returns

REWARDS, VALUES = torch.tensor([1.0, 2.0, 4.0]), torch.tensor([2.0, 4.0, 8.0, 16.0])


# gamma = tau = 0.5. Where a step is truncated, its final observation is worth 20.
@pytest.mark.parametrize(
    ("continues", "bootstrap", "n_step", "gae"),
    [
        ([1, 1, 1], [0, 0, 0], [5, 8, 12], [3.75, 7, 12]),
        ([0, 1, 1], [0, 0, 0], [1, 8, 12], [1, 7, 12]),
        ([1, 0, 1], [0, 0, 0], [2, 2, 12], [2.5, 2, 12]),
        ([1, 1, 0], [0, 0, 0], [3, 4, 4], [3.25, 5, 4]),
        ([0, 1, 1], [20, 0, 0], [11, 8, 12], [11, 7, 12]),
        ([1, 0, 1], [0, 20, 0], [7, 12, 12], [5, 12, 12]),
        ([1, 1, 0], [0, 0, 20], [5.5, 9, 14], [3.875, 7.5, 14]),
    ],
)
def test_worked_out_returns(continues, bootstrap, n_step, gae):
    continues, bootstrap = torch.tensor(continues).float(), torch.tensor(bootstrap).float()
    assert n_step_returns(REWARDS, VALUES[-1], continues, bootstrap, 0.5).tolist() == n_step
    assert gae_returns(REWARDS, VALUES, continues, bootstrap, 0.5, 0.5).tolist() == gae


@st.composite
def rollouts(draw):
    steps, generator = draw(st.integers(1, 40)), torch.Generator().manual_seed(draw(st.integers(0, 10**6)))
    rewards, values, finals, chance = torch.randn(4, steps + 1, generator=generator, dtype=torch.float64)
    return rewards[1:], values, (chance[1:] < 0.8).double(), finals[1:] * (chance[1:] > 1.3)


def naive_sum(terms, continues, start, discount):
    total = 0.0
    for t in range(start, len(terms)):
        total += discount ** (t - start) * float(terms[t])
        if not continues[t]:
            break
    return total


@given(rollouts(), st.floats(0, 1))
def test_n_step_is_the_discounted_sum_to_the_episodes_end(rollout, gamma):
    rewards, values, continues, bootstrap = rollout
    terms = [*(rewards + gamma * bootstrap), values[-1]]
    expected = [naive_sum(terms, [*continues, 0], t, gamma) for t in range(len(rewards))]
    assert n_step_returns(rewards, values[-1], continues, bootstrap, gamma).tolist() == pytest.approx(expected)


@given(rollouts(), st.floats(0, 1), st.floats(0, 1))
def test_gae_is_the_discounted_sum_of_errors(rollout, gamma, tau):
    rewards, values, continues, bootstrap = rollout
    steps = range(len(rewards))
    errors = [rewards[t] + gamma * (values[t + 1] if continues[t] else bootstrap[t]) - values[t] for t in steps]
    expected = [float(values[t]) + naive_sum(errors, continues, t, gamma * tau) for t in steps]
    assert gae_returns(*rollout, gamma, tau).tolist() == pytest.approx(expected)


@given(rollouts(), st.floats(0, 1))
def test_gae_at_tau_one_is_n_step(rollout, gamma):
    rewards, values, continues, bootstrap = rollout
    n_step = n_step_returns(rewards, values[-1], continues, bootstrap, gamma)
    torch.testing.assert_close(gae_returns(*rollout, gamma, 1.0), n_step)
