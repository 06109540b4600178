"""Habits of real environments that must neither break a run nor spoil it in silence."""

import enum

import numpy as np
import pytest
import torch
from gymnasium import spaces

import icm
from icm import InputError, RunError
from tests.support import SMALL, cli, rows, summary, trainer_for
from tests.tiny_envs import Counter, Cue, DropoutEncoder, Masked, Sampled


class Key(str, enum.Enum):  # noqa: UP042
    LEFT = "left"


class UnseededMasks(Masked):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=None)


class Sloppy(Counter):
    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Box(0, 9, (2,))

    def reset(self, **kwargs):
        return np.tile(super().reset(**kwargs)[0], (1, 2)), None

    def step(self, action):
        obs, reward, terminated, truncated, _ = super().step(action)
        return np.tile(obs, (1, 2)), np.array([reward]), np.bool_(terminated), truncated, None

    def close(self):
        self.window.close()


class FrozenEncoder(DropoutEncoder):
    def __init__(self, observation_space):
        super().__init__(observation_space, 4)
        self.requires_grad_(False)


def test_a_batch_axis_no_info_and_a_failing_close_do_no_harm(tmp_path, caplog):
    with torch.no_grad():
        icm.train(Sloppy, 64, 0, tmp_path, SMALL)
    assert (summary(tmp_path)["status"], summary(tmp_path)["mean_return"]) == ("finished", 3)
    assert [row["x"] for row in rows(tmp_path / "visits.csv")] == ["0", "1", "2"]
    assert "close() failed with AttributeError" in caplog.text


@pytest.mark.parametrize("key", [Key.LEFT, np.int64(3)])
def test_keys_that_are_not_plain_survive_saving(tmp_path, key):
    space = spaces.Dict({key: spaces.Discrete(3)})
    icm.train(lambda: Sampled(space, space), 64, 0, tmp_path, SMALL)
    assert space.contains(icm.load(tmp_path).act({key: 1}))


def test_scaled_pixels_in_a_uint8_space_are_not_read_as_black(tmp_path):
    space, picture = spaces.Box(0, 255, (8, 8, 3), np.uint8), np.full((8, 8, 3), 0.5)
    with pytest.raises(RunError, match="holds fractions"):
        icm.train(lambda: Cue(space, [picture] * 2), 64, 0, tmp_path, SMALL)


def test_a_replay_that_strays_takes_no_illegal_action(tmp_path, caplog):
    icm.train(UnseededMasks, 64, 0, tmp_path, SMALL)
    assert icm.resume(tmp_path, steps=128, env=UnseededMasks).step == 128
    assert "could not be replayed" in caplog.text


def test_frozen_layers_of_an_encoder_stay_frozen_in_the_icm():
    with trainer_for(Counter, {"policy.encoder": f"{__name__}:FrozenEncoder"}) as trainer:
        assert [weight.requires_grad for weight in trainer.curiosity.bonus.features.encoder.parameters()] == [False] * 2


def test_another_default_dtype_is_named(tmp_path):
    torch.set_default_dtype(torch.float64)
    try:
        with pytest.raises(InputError, match="default dtype"):
            icm.train(Counter, 64, 0, tmp_path, SMALL)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("source", ["\n\nundefined_name", "def Task():\n    pass\n    int('x')"])
def test_a_bug_in_the_users_module_or_constructor_shows_its_line(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    (tmp_path / f"buggy{len(source)}.py").write_text(source)
    result = cli("train", "--env", f"buggy{len(source)}:Task")
    assert (result.exit_code, result.stderr.count("File "), '.py", line 3' in result.stderr) == (2, 1, True)


def test_a_word_that_looks_like_false_gets_a_warning_in_kwargs():
    result = cli("config", "--env", "FrozenLake-v1", "--set", "env.kwargs.is_slippery=no")
    assert "is_slippery: 'no'" in result.stdout
    assert "`no` is passed on as text" in result.stderr
