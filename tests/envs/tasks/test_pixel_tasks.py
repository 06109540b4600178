import shutil
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
import vizdoom
from ale_py.vector_env import AtariVectorEnv
from gymnasium import spaces
from PIL import Image

import icm
from icm.config import load_settings
from icm.config.settings import EnvSettings
from icm.envs.making import make_env
from icm.envs.simulators import find_simulator
from icm.envs.wrappers import WhiteNoise
from icm.runs.learner import open_learner
from tests.support import SMALL, cli, outcome
from tests.tiny_envs import Sampled

FORWARD, LEFT, RIGHT, NOTHING = range(4)


def maze(start="dense", **more):
    return make_env(load_settings(values={"env.id": "MyWayHome-v0", "env.kwargs": {"start": start} | more}).env)


@pytest.mark.parametrize(("start", "pose"), [("sparse", (240, -176, 0)), ("very-sparse", (544, -672, 180))])
def test_a_sparse_start_is_the_same_for_every_seed(start, pose):
    with maze(start) as env:
        starts = [env.reset(seed=seed) for seed in range(6)]
    for obs, info in starts:
        assert (info["x"], info["y"], (info["angle"] + 1) % 360 - 1) == pytest.approx(pose, abs=0.02)
        assert (obs.shape, obs.dtype) == ((42, 42), np.uint8) and np.abs(obs - starts[0][0].astype(int)).mean() < 1


def test_the_dense_start_has_17_places_and_any_facing():
    with maze() as env:
        starts = [env.reset(seed=seed)[1] for seed in range(200)]
    assert len({(info["x"], info["y"]) for info in starts}) == 17
    assert {info["angle"] // 30 for info in starts} == set(range(12))


def test_an_episode_times_out_after_2100_tics_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with maze("sparse") as env:
        env.reset(seed=0)
        first_tic = env.unwrapped.game.get_episode_time()
        steps = [env.step(action) for action in [LEFT, RIGHT, RIGHT, FORWARD, *[NOTHING] * 521]]
        assert env.unwrapped.game.get_episode_time() - first_tic == 2100
    assert [step[1:4] for step in steps] == [(0, False, False)] * 524 + [(0, False, True)]
    assert 0 < steps[0][4]["angle"] < 20 and steps[2][4]["angle"] > 330 and steps[-1][4]["x"] > 250
    assert list(tmp_path.iterdir()) == []


def test_the_vest_pays_1_and_ends_on_a_real_picture():
    with maze("sparse") as env:
        env.reset(seed=0)
        env.unwrapped.game.send_game_command("warp 1040 -270")
        env.unwrapped.game.make_action([0, 0, 0, 90])  # to face south, down the last corridor
        steps = [env.step(FORWARD)]
        while not steps[-1][2] and len(steps) < 20:
            steps.append(env.step(FORWARD))
    obs, _, terminated, _, info = steps[-1]
    assert terminated and info["is_success"] and obs.std() > 3
    assert [step[1] for step in steps] == [0] * (len(steps) - 1) + [1]


def test_the_picture_is_the_games_own_in_grey():
    with maze("sparse", render_mode="rgb_array") as env:
        obs, drawn = env.reset(seed=0)[0], env.render()
    with maze("sparse") as env:
        env.unwrapped.game.set_screen_format(vizdoom.ScreenFormat.RGB24)
        env.reset(seed=0)
        colours = env.unwrapped.game.get_state().screen_buffer
    np.testing.assert_allclose(drawn, colours, atol=1)
    shrunk = np.array(Image.fromarray(colours).convert("L").resize((42, 42), Image.Resampling.BOX), int)
    assert np.abs(shrunk - obs).mean() < 3


def test_an_unknown_start_names_the_known_ones():
    with pytest.raises(icm.InputError, match="dense, sparse, very-sparse, not 'far'"):
        maze("far")


def test_a_doom_run_resumes_to_the_same_weights(tmp_path):
    settings = {"env.num_envs": 2, "env.max_episode_steps": 24, "rollout.num_steps": 16, "ppo.mini_batch_num": 4}
    icm.train(None, 128, 0, tmp_path / "whole", settings, config="doom-dense")
    icm.train(None, 128, 0, tmp_path / "split", settings, config="doom-dense", callback=lambda update: update.step < 64)
    icm.resume(tmp_path / "split")
    assert outcome(tmp_path / "whole") == outcome(tmp_path / "split")


def test_the_papers_model_has_its_sizes_and_its_bonus():
    with open_learner(load_settings("doom-paper", ["env.num_envs=1", "rollout.num_steps=8"])) as trainer:
        trainer.start()
        metrics, model, policy = trainer.update().metrics, trainer.curiosity.bonus, trainer.policy
    assert (policy.encoder.width.dense, policy.memory.size, model.features.size) == (288, 256, 288)
    assert [tuple(layer.weight.shape) for layer in model.inverse_model] == [(576, 256), (256, 4)]
    assert [tuple(layer.weight.shape) for layer in model.forward_model] == [(292, 256), (256, 288)]
    assert metrics["curiosity/bonus_mean"] == pytest.approx(0.01 * metrics["curiosity/forward_loss"], rel=1e-4)


def test_an_atari_step_is_four_frames_in_grey():
    with make_env(load_settings("atari").env) as env:
        before = env.reset(seed=0)[1]["episode_frame_number"]
        obs, *_, info = env.step(1)
    assert (obs.shape, obs.dtype, info["episode_frame_number"] - before) == ((84, 84), np.uint8, 4)


def test_so_is_a_step_of_the_batched_breakout():
    games = AtariVectorEnv(**load_settings("breakout-curious").env.kwargs | {"num_envs": 1})
    before = games.reset(seed=0)[1]["episode_frame_number"].item()
    obs, *_, info = games.step(np.ones(1, int))
    assert (obs.shape, obs.dtype, info["episode_frame_number"].item() - before) == ((1, 2, 42, 42), np.uint8, 4)


@pytest.mark.parametrize(("shape", "vertical"), [((10, 12), 0), ((10, 12, 3), 0), ((3, 10, 12), 1)])
def test_noise_covers_the_bottom_40_percent_afresh_and_follows_the_seed(shape, vertical):
    space, blank = spaces.Box(0, 255, shape, np.uint8), np.zeros(shape, np.uint8)
    env = WhiteNoise(gym.wrappers.TransformObservation(Sampled(space, spaces.Discrete(2)), lambda obs: blank, space))
    first, second, again = env.reset(seed=1)[0], env.step(0)[0], env.reset(seed=1)[0]
    assert np.moveaxis(first, vertical, 0).reshape(10, -1).any(1).tolist() == [False] * 6 + [True] * 4
    assert (first == again).all() and (first != second).mean() > 0.38 and not blank.any()


def test_noise_needs_a_picture():
    with pytest.raises(icm.InputError, match="needs a picture"):
        make_env(load_settings(values={"env.wrappers": "icm.envs.wrappers:WhiteNoise"}).env)


@pytest.mark.parametrize("game", ["Breakout", "MsPacman"])
def test_an_atari_reset_without_the_rom_gives_the_same_episodes(game):
    def play(env):
        for seed in (3, 4):
            yield env.reset(seed=seed)[0]
            yield from (env.step(action)[0] for action in np.random.default_rng(seed).integers(4, size=120))

    kwargs = {"repeat_action_probability": 0, "frameskip": (2, 5)}
    with make_env(load_settings(values={"env": {"id": f"ALE/{game}-v5", "kwargs": kwargs}}).env) as quick:
        assert "load_game" in vars(quick.unwrapped)
        np.testing.assert_array_equal(list(play(quick)), list(play(gym.make(f"ALE/{game}-v5", **kwargs))))


def test_car_racings_frame_is_not_a_simulator_state():
    with make_env(EnvSettings(id="CarRacing-v3")) as env:
        obs = env.reset(seed=0)[0]
        assert env.unwrapped.state is obs
        assert find_simulator(env.unwrapped) is None


def test_a_small_board_of_bytes_is_a_simulator_state():
    task = Sampled(spaces.Box(0, 255, (8, 8, 3), np.uint8), spaces.Discrete(2))
    task.state = np.ones((8, 8, 3), np.uint8)
    assert find_simulator(task).state().tolist() == [1] * 192


@pytest.mark.parametrize(
    "named",
    [
        {"id": "vizdoom.gymnasium_wrapper.base_gymnasium_env:VizdoomEnv", "kwargs": {"config_file": "maps/mine.cfg"}},
        {"id": "VizdoomBasic-v1", "kwargs": {"doom_scenario_path": "maps/mine.wad"}},
    ],
)
def test_a_doom_scenario_may_have_a_relative_path(tmp_path, monkeypatch, named):
    monkeypatch.chdir(tmp_path)
    scenarios, maps = Path(vizdoom.scenarios_path), tmp_path / "maps"
    maps.mkdir()
    shutil.copy(scenarios / "basic.wad", maps / "mine.wad")
    (maps / "mine.cfg").write_text((scenarios / "basic.cfg").read_text().replace("basic.wad", "mine.wad"))
    with make_env(EnvSettings(**named)) as mine, make_env(EnvSettings(id="VizdoomBasic-v1")) as shipped:
        np.testing.assert_equal(mine.reset(seed=0)[0], shipped.reset(seed=0)[0])
    assert list(tmp_path.iterdir()) == [maps]


def test_minari_recovers_a_doom_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    settings = SMALL | {"rollout.num_steps": 4, "curiosity.kind": "none", "env.kwargs": {"frame_skip": 100}}
    icm.train("VizdoomBasic-v1", 4, out=tmp_path / "run", settings=settings)
    assert cli("collect", tmp_path / "run", "--episodes", 1, "--dataset", "doom-v0").exit_code == 0
    dataset = minari.load_dataset("doom-v0")
    (metadata,) = dataset.storage.get_episode_metadata([0])
    with dataset.recover_environment() as env:
        replayed = [env.reset(seed=metadata["seed"])[0], *(env.step(action)[0] for action in dataset[0].actions)]
    np.testing.assert_array_equal([obs["screen"] for obs in replayed], dataset[0].observations["screen"])
