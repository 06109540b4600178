import warnings

import numpy as np
import pytest
import torch
from gymnasium import spaces

import icm
from tests.support import SMALL, summary, trainer_for
from tests.tiny_envs import Sampled

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("memory", ["none", "lstm"])
def test_a_run_moves_from_the_gpu_to_the_cpu(tmp_path, memory):
    agent = icm.train("Pendulum-v1", 128, 0, tmp_path, SMALL | {"device": "cuda", "policy.memory": memory})
    assert summary(tmp_path)["device"].startswith("cuda")
    assert icm.load(tmp_path).act([1, 0, 2]) == pytest.approx(agent.act([1, 0, 2]), abs=1e-3)
    config = tmp_path / "config.yaml"
    config.write_text(config.read_text().replace("device: cuda", "device: cpu"))
    assert icm.resume(tmp_path, steps=256).step == 256


def pictures():
    return Sampled(spaces.Box(0, 255, (14, 14, 3), np.uint8), spaces.Discrete(3))


@pytest.mark.parametrize("resident_share", [0.25, 0.0])
@pytest.mark.parametrize("memory", ["none", "lstm"])
def test_the_host_waits_no_more_often_for_more_minibatches(monkeypatch, memory, resident_share):
    monkeypatch.setattr("icm.system.devices.RESIDENT_SHARE", resident_share)
    waits = []
    for epochs in (1, 3):
        settings = {"device": "cuda", "policy.memory": memory, "ppo.epochs": epochs, "curiosity.epochs": epochs}
        with trainer_for(pictures, settings) as trainer, warnings.catch_warnings(record=True) as caught:
            trainer.update()
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                trainer.update()
            finally:
                torch.cuda.set_sync_debug_mode("default")
        waits.append(sum("called a synchronizing" in str(warning.message) for warning in caught))
    assert waits[0] == waits[1] > 0


def test_prefetched_minibatches_train_as_resident_ones_do(monkeypatch):
    weights = []
    for share in (0.25, 0.0):
        monkeypatch.setattr("icm.system.devices.RESIDENT_SHARE", share)
        with trainer_for("Pendulum-v1", {"device": "cuda", "ppo.mini_batch_num": 8}) as trainer:
            trainer.update()
            weights.append((trainer.ppo.optimizer.weights, trainer.curiosity.optimizer.weights))
    torch.testing.assert_close(*weights)
