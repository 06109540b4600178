import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.distributions import Categorical, Normal

from icm.envs.spaces.actions import ActionLayout
from icm.nets.adam import EPSILON, FlatAdam
from icm.nets.dense import Dense, Features, Width
from icm.nets.distributions import ActionDistribution, draw_noise
from tests.support import ENGINES, trainer_for
from tests.tiny_envs import Sampled

LAYOUT = ActionLayout(spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Box(-1, 1, (2,))]))
OUTPUTS = torch.tensor([[0.5, -1.0, 1.0, 2.0, 0.0, 0.3, -0.7]])
ALLOWED = torch.tensor([[True, True, True, False, True]])


def test_flat_adam_matches_torchs():
    torch.manual_seed(0)
    ours, inputs = torch.nn.Linear(3, 2), torch.randn(8, 3)
    theirs = copy.deepcopy(ours)
    flat, reference = FlatAdam(ours), torch.optim.Adam(theirs.parameters(), 0.1, eps=EPSILON)
    for _ in range(10):
        flat.minimize(ours(inputs).square().mean(), 0.1, max_norm=0.5)
        reference.zero_grad()
        theirs(inputs).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_log_probability_and_entropy_match_torchs_distributions():
    log_prob, entropy = ActionDistribution(LAYOUT, -0.5).log_prob_and_entropy(
        OUTPUTS, ALLOWED, torch.tensor([[1, 2, 0.1, 1.5]])
    )
    first, second = Categorical(logits=OUTPUTS[0, :2]), Categorical(logits=OUTPUTS[0, [2, 4]])
    normal, one = Normal(OUTPUTS[0, 5:], np.exp(-0.5)), torch.tensor(1)
    expected = first.log_prob(one) + second.log_prob(one) + normal.log_prob(torch.tensor([0.1, 1.5])).sum()
    torch.testing.assert_close(log_prob[0, 0], expected)
    torch.testing.assert_close(entropy, first.entropy() + second.entropy() + normal.entropy().sum())


@torch.no_grad()
def test_samples_follow_the_distribution_and_the_mode_follows_the_mask():
    distribution, noise = ActionDistribution(LAYOUT, -0.5), draw_noise(LAYOUT, (40_000,), np.random.default_rng(0))
    actions = distribution.choose(OUTPUTS.expand(40_000, -1), ALLOWED, noise)
    assert actions.mean(0).tolist() == pytest.approx([0.1824, 2 * 0.2689, 0.3, -0.7], abs=0.015)
    assert actions[:, 3].std().item() == pytest.approx(0.6065, abs=0.01)
    assert set(actions[:, 1].tolist()) == {0, 2}
    assert distribution.choose(OUTPUTS, ALLOWED, None)[0].tolist() == pytest.approx([0, 0, 0.3, -0.7])


@pytest.mark.parametrize("memory", ["gru", "lstm"])
def test_training_on_sequences_sees_what_acting_saw(memory):
    settings = {"policy": {"memory": memory, "previous_action": True, "sequence_length": 5}, "env.num_envs": 2}
    with trainer_for("CartPole-v1", settings | {"ppo.lr": 0.01}) as trainer, torch.no_grad():
        with torch.enable_grad():
            trainer.update()
        trainer.collector.collect(1)
        storage, policy = trainer.storage, trainer.policy
        starts = storage.fields.masks[:-1].flatten() == 0
        assert starts.sum() > 1
        assert not storage.batch(storage.fields.bonus).memory[starts].any()
        for rows, lengths in storage.minibatch_sequences(5):
            batch = storage.batch(storage.fields.bonus, rows)
            outputs = policy.actor(*policy.features(batch.obs, batch.memory, lengths)[0])
            torch.testing.assert_close(
                policy.distribution.log_prob_and_entropy(outputs, None, batch.action)[0], batch.old_log_prob
            )


def test_a_large_one_hot_layer_equals_its_written_out_form():
    width, generator = Width(3, 40 * 10), torch.Generator().manual_seed(0)
    layer = Dense(width, 5, 1.0)
    dense = torch.randn(7, 3, generator=generator)
    hot = torch.randint(10, (7, 40), generator=generator) + torch.arange(0, 400, 10)
    results = layer(dense, hot), Features(dense, hot).expanded(width) @ layer.weight + layer.bias
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), layer.weight) for each in results))


@pytest.mark.parametrize("engine", ENGINES)
def test_absent_categories_never_get_weights(engine):
    def grid():
        return Sampled(spaces.MultiDiscrete([3] * 4), spaces.Discrete(2))

    with trainer_for(grid, {"policy.zero_is_absent": True, "engine": engine}) as trainer:
        trainer.update()
        layers = trainer.policy.actor[0], trainer.policy.critic[0], trainer.curiosity.bonus.features.head[0]
    for layer in layers:
        assert (layer.weight.abs().amax(1) < 1e-9).tolist() == [True, False, False] * 4
