import pytest
import torch
from torch import tensor

from icm.ppo import losses
from icm.ppo.learning_rate import scheduled_rate


def test_the_clip_only_removes_gains():
    log_ratio, advantage = tensor([1.5, 1.5, 0.5, 0.5]).log().requires_grad_(), tensor([1.0, -1.0, 1.0, -1.0])
    loss = losses.policy_loss(log_ratio, advantage, 0.2)
    loss.backward()
    assert loss.item() == pytest.approx(-(1.2 - 1.5 + 0.5 - 0.8) / 4)
    assert log_ratio.grad.tolist() == pytest.approx([0, 1.5 / 4, -0.5 / 4, 0])


@pytest.mark.parametrize(("clip", "expected"), [(None, (1 + 9) / 4), (1.0, (4 + 9) / 4)])
def test_value_loss(clip, expected):
    value, old, returns = tensor([[2.0], [3.0]]), torch.zeros(2, 1), tensor([[3.0], [0.0]])
    assert losses.value_loss(value, old, returns, clip).item() == expected


def test_figures():
    kl, clipped = losses.ratio_figures(tensor([2.0, 1.0]).log(), 0.2)
    assert (kl.item(), clipped.item()) == pytest.approx(((1 - 0.693147) / 2, 0.5), abs=1e-6)
    assert losses.explained_variance(tensor([0.0, 1.0]), tensor([0.0, 2.0])) == 0.75


@pytest.mark.parametrize(("schedule", "rate"), [("constant", 3), ("linear", 2), ("cosine", 2.25)])
def test_rates_a_third_of_the_way(schedule, rate):
    assert scheduled_rate(3.0, schedule, 1 / 3) == pytest.approx(rate)
