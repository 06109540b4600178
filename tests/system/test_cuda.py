import warnings
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces

import icm
from icm.errors import EnvError
from icm.experience.mirror import Mirror
from icm.experience.ring import Ring
from icm.system.frames import FramePool
from tests.exploration.tasks import Yard
from tests.support import SMALL, summary, trainer_for
from tests.tensor_simulator import Corridors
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
    monkeypatch.setattr("icm.system.frames.RESIDENT_SHARE", resident_share)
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
        monkeypatch.setattr("icm.system.frames.RESIDENT_SHARE", share)
        with trainer_for("Pendulum-v1", {"device": "cuda", "ppo.mini_batch_num": 8}) as trainer:
            trainer.update()
            weights.append((trainer.ppo.optimizer.weights, trainer.curiosity.optimizer.weights))
    torch.testing.assert_close(*weights)


MIXED = spaces.Dict(
    camera=spaces.Box(0, 255, (14, 14), np.uint8), cell=spaces.Discrete(3), speed=spaces.Box(0, 1, (2,))
)
GRAPH_CASES = {
    "pictures": (MIXED, spaces.Discrete(3), {"env.frame_stack": 2, "env.num_envs": 2}),
    "a grid": (spaces.MultiDiscrete([5] * 40), spaces.MultiDiscrete([2, 3]), {"ppo.mini_batch_num": 3}),
    "many categories": (spaces.MultiDiscrete([99] * 9), spaces.Box(-1, 1, (2,)), {"ppo.value_clip": 0.2}),
    "one category": (spaces.Discrete(99), spaces.Discrete(3), {"schedule.clip": [0.3, 0.001], "total_steps": 256}),
    "memory": (MIXED, spaces.Discrete(3), {"policy.memory": "gru", "policy.previous_action": True}),
    "rnd": (MIXED, spaces.Discrete(3), {"curiosity.kind": "rnd", "curiosity.episodic": "elliptical"}),
    "disagreement": (MIXED, spaces.Discrete(3), {"curiosity.kind": "disagreement", "curiosity.episodic": "places"}),
    "imitation": (MIXED, spaces.Discrete(3), {"exploration.imitation": True, "curiosity.episodic": "first_visit"}),
}


@pytest.mark.parametrize("case", GRAPH_CASES)
def test_graphs_train_as_plain_calls_do(monkeypatch, case):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    *given, settings = GRAPH_CASES[case]
    weights = []
    for graphs in (True, False):
        chosen = {"device": "cuda", "cuda_graphs": graphs, "policy.bfloat16": False, "curiosity.batch_size": 512}
        with trainer_for(partial(Sampled, *given), chosen | settings) as trainer:
            trainer.curiosity.learning._in_runs = False  # graphs draw single steps
            for _ in range(4):
                trainer.update()
            assert not graphs or trainer.ppo.engine.actor._step.recordings
            weights.append((trainer.ppo.optimizer.weights, trainer.curiosity.optimizer.weights))
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)


def test_each_frame_is_uploaded_once(monkeypatch):
    uploads, nearest_to = [], FramePool.nearest_to

    def counted(pool, device):
        before = pool._uploaded
        frames = nearest_to(pool, device)
        uploads.append(pool._uploaded - before)
        return frames

    endless = partial(Sampled, spaces.Box(0, 255, (14, 14), np.uint8), spaces.Discrete(3), length=1000)
    with trainer_for(endless, {"device": "cuda", "env.frame_stack": 4}) as trainer:
        trainer.update()
        monkeypatch.setattr(FramePool, "nearest_to", counted)
        trainer.update()
    assert sum(uploads) == 4 + 64


@pytest.mark.filterwarnings("error:RNN module weights")
@pytest.mark.parametrize("memory", ["gru", "lstm"])
def test_cudnn_takes_the_flat_weights_and_the_noise_scale_runs(memory):
    settings = {"device": "cuda", "policy.memory": memory, "ppo.noise_scale": True}
    with trainer_for("Pendulum-v1", settings) as trainer:
        before = trainer.policy.memory.rnn.weight_hh_l0.clone()
        trainer.update()
        assert trainer.ppo.noise_scale.noise > 0
        assert not torch.equal(before, trainer.policy.memory.rnn.weight_hh_l0)


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
def test_a_simulator_on_the_gpu_is_learned_there_and_resumed(tmp_path, mode):
    corridors = partial(Corridors, "cuda", mode)
    on_gpu = {"device": "cuda", "cuda_graphs": True, "policy.bfloat16": True}
    with trainer_for(corridors, on_gpu) as trainer:
        trainer.update()
        assert all(part.is_cuda for part in trainer.storage.fields.obs.values())
    icm.train(corridors, 4000, 0, tmp_path, on_gpu | {"env.success_return": 1})
    agent = icm.resume(tmp_path, 12_000, env=corridors)
    assert icm.evaluate(agent, 2, env=corridors).lengths == [5, 5]


def test_a_fault_in_an_observation_on_the_gpu_is_named():
    with pytest.raises(EnvError, match="'place' is not finite"):
        icm.train(partial(Corridors, "cuda", spoiled_at=3), settings={"device": "cuda"})


TEAM = {"device": "cuda", "rollout.num_steps": 512, "replay.ratio": 8, "env.cost": "cheap"}


@pytest.mark.parametrize(
    ("env", "settings"), [("Pendulum-v1", {"policy.action_repeat": 2}), ("CartPole-v1", {}), (Yard, {}), (pictures, {})]
)
def test_the_whole_team_learns_on_the_gpu_and_resumes_on_the_cpu(tmp_path, env, settings):
    icm.train(env, 6000, 0, tmp_path, SMALL | TEAM | settings)
    config = tmp_path / "config.yaml"
    config.write_text(config.read_text().replace("device: cuda", "device: cpu"))
    assert icm.resume(tmp_path, steps=7000, env=None if isinstance(env, str) else env).step >= 7000


@pytest.mark.parametrize("env", ["Pendulum-v1", "CartPole-v1", pictures])
def test_the_critic_learns_from_its_mirrored_store_in_graphs_as_it_does_plainly_from_the_host(monkeypatch, env):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    weights = []
    for is_fast in (True, False):
        monkeypatch.setattr("icm.system.frames.RESIDENT_SHARE", 0.25 * is_fast)
        settings = {"cuda_graphs": is_fast, "curiosity.kind": "constant", "replay.ratio": 2}
        with trainer_for(env, TEAM | settings | {"ppo.lr": 1e-12}) as trainer:
            while not trainer.team.replay.is_ready:
                trainer.update()
            replay = trainer.team.replay
            assert bool(replay._mirror._copies) == is_fast == bool(getattr(replay._steps._backward, "recordings", ()))
            weights.append(replay._steps.critic_optimizer.weights)
    assert (weights[0] - weights[1]).abs().mean() < 1e-4


def test_the_mirror_follows_a_ring_that_wraps_around():
    ring = Ring({"value": ((), np.int64)}, 5)
    mirror = Mirror(ring, torch.device("cuda"))
    for count in (3, 4, 0, 7):
        ring.append({"value": np.arange(ring.end, ring.end + count)}, count)
        rows = np.arange(ring.first, ring.end)
        assert mirror.columns()["value"][rows % 5].tolist() == rows.tolist()


def test_workers_take_turns_beside_the_whole_team():
    settings = TEAM | {"env.subprocesses": True, "env.num_envs": 4, "rollout.num_steps": 128}
    with trainer_for("CartPole-v1", settings) as trainer:
        assert trainer.collector.takes_turns
        while not trainer.team.ledger.steps.get("replay"):
            trainer.update()


def test_two_simulators_on_the_host_leave_their_pictures_on_the_gpu(tmp_path):
    corridors, settings = (
        partial(Corridors, "cpu"),
        {"env.num_envs": 32, "rollout.num_steps": 64, "env.success_return": 1},
    )
    with trainer_for(corridors, settings) as trainer:
        assert trainer.collector.takes_turns and all(part.is_cuda for part in trainer.storage.fields.obs.values())
    assert icm.evaluate(icm.train(corridors, 20_000, 0, tmp_path, settings), 2, env=corridors).lengths == [5, 5]
