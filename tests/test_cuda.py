import pytest
import torch

import icm
from tests.support import SMALL, summary

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("memory", ["none", "lstm"])
def test_a_run_moves_from_the_gpu_to_the_cpu(tmp_path, memory):
    agent = icm.train("Pendulum-v1", 128, 0, tmp_path, SMALL | {"device": "cuda", "policy.memory": memory})
    assert summary(tmp_path)["device"].startswith("cuda")
    assert icm.load(tmp_path).act([1, 0, 2]) == pytest.approx(agent.act([1, 0, 2]), abs=1e-3)
    config = tmp_path / "config.yaml"
    config.write_text(config.read_text().replace("device: cuda", "device: cpu"))
    assert icm.resume(tmp_path, steps=256).step == 256
