from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces

import icm
from icm.envs.batched.on_device import DevicePacker
from icm.envs.spaces.batches import BadBatch, pack_observations
from icm.system.frames import Pictures
from tests.support import SMALL, outcome, trainer_for
from tests.tensor_simulator import Corridors
from tests.tiny_envs import Sampled

CPU = torch.device("cpu")
CAMERA = spaces.Box(0, 255, (14, 14, 3), np.uint8)


def test_any_stacks_come_back_as_they_were_written():
    rng = np.random.default_rng(0)
    pictures, written = Pictures.blank(9, 2, (6, 2, 2), 3, torch.zeros(0, dtype=torch.uint8)), np.zeros((9, 2, 6, 2, 2))
    pictures[0] = written[0]
    for _ in range(3):
        for slot in range(1, 9):
            stacks = rng.integers(256, size=(2, 6, 2, 2), dtype=np.uint8)
            continues = rng.random(2) < 0.7
            stacks[continues, :4] = written[slot - 1, continues, 2:]
            pictures.later_slots(slice(None))[slot - 1] = written[slot] = stacks
            if rng.random() < 0.3:
                pictures[slot, 1] = written[slot, 1] = rng.integers(256, size=(6, 2, 2), dtype=np.uint8)
        np.testing.assert_array_equal(pictures[1:].numpy(), written[1:])
        pictures.numbers[0], written[0] = pictures.numbers[-1], written[-1]
        pictures.pool.keep_only(pictures.numbers[0])
        assert pictures.pool.count == 6
        np.testing.assert_array_equal(pictures[0].to(CPU), written[0])


def test_a_rollout_holds_each_frame_once():
    endless = partial(Sampled, CAMERA, spaces.Discrete(3), length=1000)
    with trainer_for(endless, {"env.frame_stack": 4, "env.num_envs": 2}) as trainer:
        trainer.update()
        trainer.update()
        (pictures,) = trainer.storage.fields.obs.values()
    assert pictures.pool.count == 2 * (4 + 64)
    assert pictures.nbytes < 0.3 * pictures.numel()


def test_training_is_the_same_as_on_whole_stacks(tmp_path, monkeypatch):
    env, settings = partial(Sampled, CAMERA, spaces.Discrete(3)), SMALL | {"env.frame_stack": 3, "env.num_envs": 2}
    icm.train(env, 384, 0, tmp_path / "frames", settings)
    monkeypatch.setattr(Pictures, "blank", lambda slots, envs, shape, _, like: like.new_zeros(slots, envs, *shape))
    icm.train(env, 384, 0, tmp_path / "stacks", settings)
    assert outcome(tmp_path / "frames") == outcome(tmp_path / "stacks")


def test_tensors_are_packed_on_their_device_as_arrays_are():
    with trainer_for(partial(Corridors, "cpu")) as trainer:
        layout = trainer.envs.spaces.observations
    corridors, pack = Corridors("cpu"), DevicePacker(layout, 16, CPU)
    corridors.reset()
    obs = corridors.step(torch.arange(16) % 2)[0]
    for name, part in pack_observations(layout, obs, (16,)).items():
        np.testing.assert_array_equal(pack(obs)[name].numpy(), part, strict=True)
    with pytest.raises(BadBatch, match="'cell' holds 7, which is not one of its whole numbers from 1 to 6"):
        pack(obs | {"cell": obs["cell"] + 5})
