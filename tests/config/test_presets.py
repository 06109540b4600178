import pytest

import icm
from icm import InputError
from icm.config import load_settings
from icm.config.presets import presets
from icm.saving.folder import read_settings
from tests.support import SMALL, cli
from tests.tiny_envs import Counter


class Sized(Counter):
    def __init__(self, size):
        super().__init__(length=size)


def test_presets_and_files_stack_in_order(tmp_path):
    (tmp_path / "base.yaml").write_text("preset: [mountaincar, pendulum-gravity]\nppo: {lr: 0.1, clip: 0.3}")
    (tmp_path / "mine.yaml").write_text("ppo: {lr: 0.2}\nPreset: base.yaml")
    settings = load_settings(tmp_path / "mine.yaml")
    assert (settings.env.id, settings.rollout.gamma, settings.ppo.lr, settings.ppo.clip) == (
        "Pendulum-v1",
        0.9,
        0.2,
        0.3,
    )
    printed = cli("config", "--config", tmp_path / "mine.yaml", "--config", "hard").stdout
    assert all(line in printed for line in ("id: Pendulum-v1", "lr: 0.0001", "clip: 0.3"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("preset: mine.yaml", "stacks on itself"),
        ("seed: 1\npreset: cartpol", "line 2: There is no file or preset 'cartpol'. Did you mean 'cartpole'"),
        ("preset: {a: 1}", "preset must be a preset or a file"),
        (f"preset: {['cartpole'] * 200}", "100 files in all"),
    ],
)
def test_a_bad_stack_is_named(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_settings(tmp_path / "mine.yaml")


@pytest.mark.parametrize("preset", ["noisy-tv", "deepsea", "atari", "pointmaze", "treasure", "pendulum-privileged"])
def test_a_recipe_goes_onto_another_task(tmp_path, caplog, preset):
    icm.train("tests.tiny_envs:Counter", 64, 0, tmp_path, SMALL | {"env.kwargs.length": 2}, config=[preset])
    saved, recipe = read_settings(tmp_path), load_settings(preset)
    assert (saved.env.kwargs, saved.env.wrappers, saved.env.obs_kinds) == ({"length": 2}, (), {})
    assert (saved.curiosity, saved.ppo.lr) == (recipe.curiosity, recipe.ppo.lr)
    assert f"are for {recipe.env.id}, and are left out" in caplog.text


def test_priors_over_other_actions_are_left_out(tmp_path):
    icm.train("tests.habits:Quiz", 64, 0, tmp_path, SMALL | {"env.num_envs": 1}, config="lander-guided")
    assert not read_settings(tmp_path).guidance.priors


def test_a_task_that_takes_the_presets_arguments_still_gets_them():
    assert "size: 20" in cli("config", "--config", "deepsea", "--env", f"{__name__}:Sized").stdout


def test_classic_names_no_task():
    assert "id:" not in presets()["classic"].read_text()
    assert "id: CartPole-v1" in cli("config", "--config", "cartpole", "--config", "classic").stdout


def test_a_file_of_ones_own_among_the_presets_is_read_like_any_other(tmp_path, monkeypatch):
    mine = tmp_path / "mine.yaml"
    monkeypatch.setitem(presets(), "mine", mine)
    for size in (3, 4):
        mine.write_text(f"env: {{kwargs: {{size: {size}}}}}")
        assert f"size: {size}" in cli("config", "--config", mine, "--env", f"{__name__}:Sized").stdout
    mine.write_text("preset: cartpole.yml")
    with pytest.raises(InputError, match="Did you mean 'cartpole'"):
        load_settings(mine)
