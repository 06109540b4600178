"""The real simulators."""

import importlib.util
import json
import time
import tomllib
from copy import deepcopy

import gymnasium as gym
import numpy as np
import psutil
import pytest

import icm
from icm.config import load_settings
from icm.config.settings import EnvSettings
from icm.envs import registry
from icm.envs.making import make_env
from icm.envs.registry import find_env
from icm.envs.spaces.spaces import Spaces
from tests.support import ROOT, SMALL_FLAGS, cli, cli_process, trainer_for

TASKS = {  # by the extra that each needs
    "dm_control/cartpole-swingup_sparse-v0": "dm-control",
    "bsuite/catch-v0": "bsuite",
    "MinAtar/Breakout-v1": "minatar",
    "MiniHack-Room-5x5-v0": "minihack",
    "PandaReach-v3": "panda",
    "CrafterReward-v1": "crafter",
    "FetchReach-v4": "robotics",
    "AdroitHandDoorSparse-v1": "robotics",
}


def installed(env_id):
    """MiniHack's simulator has no wheel for some systems, where `make` goes on without it."""
    if env_id.startswith("MiniHack"):
        pytest.importorskip("nle")
    return env_id


def play(env, seed, steps):
    """The reset and the steps of one episode of random actions."""
    env.action_space.seed(seed)
    results = [deepcopy(env.reset(seed=seed))]
    for _ in range(steps):
        results.append(deepcopy(env.step(env.action_space.sample())))
        if any(results[-1][2:4]):
            break
    return results


@pytest.mark.parametrize("task", TASKS)
def test_a_task_of_each_family_trains_and_is_evaluated(tmp_path, task):
    flags = [*SMALL_FLAGS, "--set", "engine=torch", "--steps", 64, "--out", tmp_path]
    assert cli("train", "--env", installed(task), *flags).exit_code == 0
    result = json.loads(cli("evaluate", tmp_path, "--episodes", 1, "--max-steps", 20, "--json").stdout)
    assert result["step"] == 64 and np.isfinite(result["mean_return"])
    assert (result["success_rate"] is not None) == (TASKS[task] in ("minihack", "panda", "robotics"))


@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [
        ("dm_control/cartpole-swingup_sparse-v0", {}),
        ("bsuite/catch_noise-v0", {}),
        ("bsuite/deep_sea_stochastic-v0", {"setting": 2}),
        ("MinAtar/Breakout-v1", {"sticky_action_prob": 0.9}),
        ("MiniHack-KeyRoom-S5-v0", {}),
        ("MiniHack-MultiRoom-N2-v0", {}),
        ("MiniHack-Room-Random-15x15-v0", {"seeds": list(range(1, 100))}),
        ("PandaPush-v3", {}),
        ("CrafterReward-v1", {"area": (32, 32)}),
        ("FetchPush-v4", {}),
        ("AdroitHandDoorSparse-v1", {}),
    ],
)
def test_an_episode_follows_from_its_seed_whatever_came_before(env_id, kwargs):
    settings = EnvSettings(id=installed(env_id), kwargs=kwargs)
    with make_env(settings) as used, make_env(settings) as fresh:
        other = play(used, 10, 37)
        first, second = play(used, 1, 150), play(fresh, 1, 150)
    np.testing.assert_equal(first, second)
    with pytest.raises(AssertionError):
        np.testing.assert_equal(other[:10], first[:10])


def test_crafter_removes_the_same_creature_in_whatever_order_it_holds_them():
    with make_env(EnvSettings(id="CrafterReward-v1", kwargs={"area": (16, 16)})) as env:
        from crafter.objects import Cow

        survivors = []
        for order in (1, -1):
            env.reset(seed=0)
            game = env.unwrapped.game
            spots = [(x, y) for x in (0, 1) for y in range(12) if game._world[x, y][1] is None]
            cows = [Cow(game._world, spot) for spot in spots]
            for cow in cows:
                game._world.add(cow)
            while not any(cow.removed for cow in cows):
                game._balance_chunk((0, 12, 0, 12), cows[::order])
            survivors.append([cow.removed for cow in cows])
    assert survivors[0] == survivors[1]


@pytest.mark.parametrize(
    ("env_id", "kwargs", "length", "flags"),
    [
        ("bsuite/catch-v0", {}, 9, (True, False)),
        ("bsuite/deep_sea-v0", {"setting": 1}, 12, (True, False)),
        ("bsuite/deep_sea-v0", {"size": 5}, 5, (True, False)),
        ("CrafterReward-v1", {"length": 7, "area": (16, 16)}, 7, (False, True)),
        ("MiniHack-Room-15x15-v0", {}, 300, (False, True)),
    ],
)
def test_a_time_limit_is_a_truncation_and_an_ending_is_not(env_id, kwargs, length, flags):
    with make_env(EnvSettings(id=installed(env_id), kwargs=kwargs)) as env:
        _, *steps = play(env, 1, 1000)
    assert (len(steps), steps[-1][2:4]) == (length, flags)


def test_minihack_is_symbols_and_its_stairs_are_a_success():
    settings = EnvSettings(id=installed("MiniHack-Room-5x5-v0"))
    with make_env(settings) as env:
        kinds = Spaces.of(env, settings).observations.kinds
        env.reset(seed=0)
        steps = [env.step(5) for _ in range(4)]  # south-east, from corner to corner
    symbols = dict.fromkeys(("chars_crop", "colors_crop", "inv_oclasses"), "categories")
    assert kinds == symbols | {"blstats": "vector"}
    assert [(*step[1:4], step[4]["is_success"]) for step in steps[2:]] == [
        (0, False, False, False),
        (1, True, False, True),
    ]
    assert chr(ord(" ") + steps[-1][0]["chars_crop"][4, 4]) == "@"


def test_minihack_shows_the_keys_that_are_asked_for():
    settings = EnvSettings(id=installed("MiniHack-Room-5x5-v0"), kwargs={"observation_keys": ["glyphs_crop"]})
    with make_env(settings) as env, gym.make(env.spec) as rebuilt:
        assert Spaces.of(env, settings).observations.kinds == {"glyphs_crop": "categories"}
        np.testing.assert_equal(env.reset(seed=0), rebuilt.reset(seed=0))


def test_pandas_observations_stay_in_their_space_when_an_object_tumbles():
    with make_env(EnvSettings(id="PandaPush-v3")) as env:
        env.reset(seed=0)
        sim = env.unwrapped.sim
        sim.set_base_pose("object", [0, 0, 1], [0, 0, 0])
        sim.physics_client.resetBaseVelocity(sim._bodies_idx["object"], angularVelocity=[0, 0, 30])
        obs = env.step(np.zeros(3, np.float32))[0]
    assert obs["observation"].max() > 10 and obs in env.observation_space


def test_minatar_is_drawn_in_bytes():
    with make_env(EnvSettings(id="MinAtar/Breakout-v1"), render_mode="rgb_array") as env:
        env.reset(seed=0)
        frame = env.render()
    assert (frame.shape, frame.dtype) == ((10, 10, 3), np.uint8) and frame.max() > 100


def test_an_unknown_bsuite_setting_names_the_range():
    with pytest.raises(icm.InputError, match="from 0 to 20, not 21"):
        make_env(EnvSettings(id="bsuite/deep_sea-v0", kwargs={"setting": 21}))


@pytest.mark.parametrize("task", TASKS)
def test_a_missing_package_names_its_extra(monkeypatch, task):
    monkeypatch.setattr(gym, "registry", {})
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(icm.InputError, match=f"needs the '{TASKS[task]}' extra"):
        registry.find_env(task)


def test_too_new_a_mujoco_for_fetch_is_named(monkeypatch):
    monkeypatch.setattr(registry, "version", {"mujoco": "3.12.0", "gymnasium-robotics": "1.4.2"}.get)
    with pytest.raises(icm.InputError, match=r"needs mujoco 3\.11 or older, not 3\.12\.0"):
        registry.find_env("FetchReach-v4")
    assert registry.find_env("AdroitHandDoor-v1")[0] == "AdroitHandDoor-v1"


def test_every_family_has_an_extra_that_the_page_names():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    page = (ROOT / "docs" / "families.md").read_text(encoding="utf-8")
    assert all(family.extra in extras and f"| `{family.extra}` |" in page for family in registry.FAMILIES)


@pytest.mark.parametrize("wrappers", [[], ["minigrid.wrappers:FullyObsWrapper"], ["minigrid.wrappers:ImgObsWrapper"]])
def test_minigrid_is_categories_on_the_compiled_engine_even_in_subprocesses(wrappers):
    env = {"id": "MiniGrid-DoorKey-5x5-v0", "wrappers": wrappers, "num_envs": 2, "subprocesses": True}
    with trainer_for(env["id"], {"env": {key: env[key] for key in list(env)[1:]}, "rollout.num_steps": 256}) as trainer:
        episodes = trainer.update().episodes
        assert (trainer.ppo.engine.name, list(trainer.storage.fields.obs)) == ("compiled", ["codes"])
    assert max(episode.length for episode in episodes) <= 250


def test_minigrid_in_pixels_is_an_image():
    with trainer_for(
        "MiniGrid-Empty-5x5-v0", {"env.wrappers": ["minigrid.wrappers:RGBImgPartialObsWrapper"]}
    ) as trainer:
        assert trainer.storage.fields.obs["image/image"].shape[2:] == (3, 56, 56)


@pytest.mark.parametrize("env_id", ["Blackjack-v1", "Taxi-v4", "LunarLander-v3", "Hopper-v5", "ALE/Pong-v5"])
def test_the_open_episode_is_replayed_exactly(env_id):
    settings = {"rollout.num_steps": 24, "ppo.epochs": 1, "curiosity.kind": "none"}
    with trainer_for(env_id, settings) as first, trainer_for(env_id, settings) as second:
        first.update()
        second.restore(first.state_dict())
        for trainer in (first, second):
            trainer.update()
        assert first.policy.sha256() == second.policy.sha256()


def test_doom_times_out_as_a_truncation_on_a_real_frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = make_env(load_settings(values={"env": {"id": "VizdoomMyWayHome-v1", "kwargs": {"frame_skip": 500}}}).env)
    env.reset(seed=0)
    steps = [env.step(0) for _ in range(5)]
    env.close()
    assert [step[2:4] for step in steps] == [(False, False)] * 4 + [(False, True)]
    assert steps[-1][0]["screen"].any()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "flags",
    [
        ["--env", "VizdoomBasic-v1"],
        ["--set", "env={id: MyWayHome-v0, num_envs: 3, subprocesses: true, workers: 2}"],
        ["--set", "env={id: CartPole-v1, num_envs: 3, subprocesses: true}"],
    ],
)
def test_a_killed_run_leaves_no_process(tmp_path, flags):
    process = cli_process("train", *SMALL_FLAGS, *flags, "--out", tmp_path)
    try:
        assert any(line.startswith("Training") for line in process.stderr)
        children = psutil.Process(process.pid).children(recursive=True)
    finally:
        process.kill()
        process.wait()

    def running():
        return [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]

    deadline = time.monotonic() + 30
    while running() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert len(children) >= 2
    assert running() == []


class ReadsMessages(gym.Wrapper):
    """Ends the episode at its second step, as a success."""

    def reset(self, **arguments):
        self.messages, self.seed = [], arguments["seed"]
        return self.env.reset(**arguments)

    def step(self, action):
        obs, reward, _, truncated, info = self.env.step(action)
        self.messages.append(obs["message"])
        ended = len(self.messages) == 2
        return obs, reward, ended, truncated, info | {"is_success": ended}


def test_minihacks_adapter_leaves_the_last_word_to_the_users_wrapper():
    settings = EnvSettings(id=installed("MiniHack-Room-5x5-v0"))
    with make_env(settings) as bare, make_env(settings, lambda: ReadsMessages(gym.make(settings.id))) as env:
        assert env.observation_space == bare.observation_space
        for one in (bare, env):
            one.reset(seed=3)
        steps = [(bare.step(5), env.step(5)) for _ in range(2)]
        assert env.get_wrapper_attr("seed") == 3
    plain, wrapped = steps[-1]
    np.testing.assert_equal(wrapped[0], plain[0])
    assert (wrapped[2], wrapped[4]["is_success"]) == (True, True)


def test_dooms_adapter_leaves_the_last_word_to_the_users_wrapper():
    class TimeIsFatal(gym.Wrapper):
        def step(self, action):
            _, reward, terminated, truncated, info = self.env.step(action)
            return "ended" if truncated else "alive", reward, terminated or truncated, False, info

    _, spec = find_env("VizdoomBasic-v1")
    with make_env(EnvSettings(), lambda: TimeIsFatal(gym.make(spec.id, episode_timeout=20))) as env:
        env.reset(seed=0)
        while not (step := env.step(0))[2]:
            assert not step[3]
    assert step[0] == "ended"


def test_pandas_and_minatars_adapters_keep_a_wrappers_space_and_picture():
    def narrowed():
        env = gym.Wrapper(gym.make(find_env("PandaReach-v3")[0]))
        env.observation_space = gym.spaces.Dict(observation=gym.spaces.Box(0, 255, (8, 8, 3), np.uint8))
        return env

    def redrawn():
        env = gym.Wrapper(gym.make(find_env("MinAtar/Breakout-v1")[0], render_mode="rgb_array"))
        env.render = lambda: np.full((2, 2, 3), 200.0)
        return env

    with make_env(EnvSettings(), narrowed) as panda, make_env(EnvSettings(), redrawn) as minatar:
        assert panda.observation_space["observation"].dtype == np.uint8
        assert minatar.render().max() == 200
