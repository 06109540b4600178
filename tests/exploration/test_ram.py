"""A game that is read from its RAM."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import icm
from icm.envs.spaces.observations import ObservationLayout
from icm.nets.bits import Bits
from tests.exploration.tasks import BAT, FUSE, RAM, ROOM, Arcade, X
from tests.support import cli, outcome, summary, trainer_for

SMALL = {"env.num_envs": 4, "rollout.num_steps": 512}


@pytest.mark.parametrize(
    ("space", "is_ram"),
    [(RAM, True), (spaces.Box(0, 255, (100,), np.uint8), False), (spaces.Box(0, 255, (128,), np.float32), False)],
)
def test_ram_is_told_by_its_size_and_type(space, is_ram):
    assert ObservationLayout(space).ram_columns.any() == is_ram


def test_bits_are_those_of_the_newest_frame_less_the_first_observation():
    bits = Bits(ObservationLayout(spaces.Dict(a=spaces.Box(0, 1, (2,)), ram=RAM), frames=2))
    vector = torch.zeros(2, 260)
    vector[:, 132] = torch.tensor([0b0110, 0b1100])  # the newest frame's first byte
    vector[1, 2] = 255
    bits.start_from({"vector": vector})
    first, second = bits({"vector": vector})
    assert not first.any()
    assert second[:8].tolist() == [0, -1, 0, 1, 0, 0, 0, 0] and not second[8:].any()


def test_cells_hold_the_position_and_bytes_that_seldom_move():
    with trainer_for(Arcade, SMALL) as trainer:
        trainer.update()
        cells = trainer.aids.visits.cells

    def counts(byte):
        pair = np.full((2, 128), 7, np.float32)
        pair[1, byte] += 10
        return len(set(cells.keys(pair))) == 2

    assert [byte for byte in range(128) if counts(byte)] == [X]
    further = np.full((801, 128), 7, np.float32)
    further[100:, ROOM], further[::4, BAT], further[50:70, FUSE] = 8, 8, range(20)
    further[100:140:2, ROOM] = 7  # back and forth in the doorway
    assert cells.note(further[:-1], further[1:])
    assert [byte for byte in range(128) if counts(byte)] == [X, ROOM]


def test_a_game_is_learned_and_resumes_and_exports(tmp_path):
    icm.train(Arcade, 24_576, 0, tmp_path / "alone", SMALL)
    assert summary(tmp_path / "alone")["agent"]["mean_return"] >= 300
    icm.train(Arcade, 24_576, 0, tmp_path / "stopped", SMALL, callback=lambda update: update.step < 8000)
    icm.resume(tmp_path / "stopped")
    assert outcome(tmp_path / "stopped") == outcome(tmp_path / "alone")
    assert cli("export", tmp_path / "alone", "--onnx", tmp_path / "policy.onnx").exit_code == 0


def test_classic_reads_ram_as_amounts_alone():
    with trainer_for(Arcade, SMALL | {"policy.ram_bits": False}) as trainer:
        assert trainer.policy.actor[0].width.dense == 128
    assert not icm.config.load_settings("classic").policy.ram_bits
