"""What can be shown without a GPU. A `meta` tensor holds no values, so any wait for one is an error."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from icm.assembly.parts import build_curiosity, build_extra_losses, build_policy
from icm.curiosity.transitions import Transitions
from icm.nets.adam import FlatAdam
from icm.ppo.torch_updater import TorchUpdater
from icm.system.devices import choose_device, prefetched, resident
from icm.system.nested import take_rows
from tests.support import trainer_for
from tests.tiny_envs import Sampled

META = torch.device("meta")
SPACE = spaces.Dict(
    camera=spaces.Box(0, 255, (14, 14), np.uint8), cell=spaces.Discrete(3), speed=spaces.Box(0, 1, (2,))
)


def test_auto_takes_a_gpu_only_for_large_networks(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert [choose_device("auto", large).type for large in (False, True)] == ["cpu", "cuda"]


def test_rows_keep_their_nesting_and_their_order():
    pairs = Transitions({"a": torch.arange(4)}, {"a": torch.arange(4) + 10}, torch.arange(8).view(4, 2))
    taken, label = take_rows((pairs, "kept"), torch.tensor([3, 0]))
    assert (taken.obs["a"].tolist(), taken.next_obs["a"].tolist(), label) == ([3, 0], [13, 10], "kept")
    assert taken.action.tolist() == [[6, 7], [0, 1]]
    assert [batch.action.device for batch in prefetched([taken, pairs], META)] == [META, META]


def test_a_rollout_that_would_crowd_the_gpu_stays_on_the_host(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (1000, 10**9))
    for held in ("memory_reserved", "memory_allocated"):
        monkeypatch.setattr(torch.cuda, held, lambda device: 0)
    assert resident({"obs": torch.zeros(100)}, torch.device("cuda"))["obs"].is_cpu


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"policy.memory": "gru", "policy.previous_action": True, "policy.zero_is_absent": True},
        {"estimator.keys": ["speed"], "env.frame_stack": 2, "policy.actor_keys": ["cell"]},
        {"guidance.priors": {"truncated": {"probs": [0.5, 0.25, 0.25]}}},
    ],
)
def test_no_minibatch_reads_a_value_back_from_the_device(more):
    values = {"env.max_episode_steps": 9, "policy.image_features": 8, "curiosity.batch_size": 32} | more
    with trainer_for(lambda: Sampled(SPACE, spaces.Discrete(3)), values) as trainer:
        rollout = trainer.collector.collect(0)
    settings = trainer.settings
    policy = build_policy(trainer.policy.spaces, settings).to(META)
    losses, curiosity = build_extra_losses(policy, settings), build_curiosity(policy, settings)
    engine = TorchUpdater(policy, FlatAdam(policy), trainer.storage, settings.ppo, losses)
    for extra in losses:
        extra.prepare(rollout)
    for minibatch in engine.minibatches(torch.ones(64, 1), 2):
        engine.optimizer.minimize(engine.loss(minibatch)[0], 1e-3, 0.5)
    curiosity.learn(Transitions.of(rollout), 0)
    assert engine.optimizer.steps >= 4 and curiosity.optimizer.steps == 2
