import importlib.util
import multiprocessing

import gymnasium as gym
import numpy as np
import pytest

import icm
from icm import InputError, RunError
from icm.config import load_settings
from icm.envs.making import make_env
from icm.envs.tasks.deepsea import DeepSea
from icm.runs.settling import check_env_names
from tests.support import SMALL, trainer_for
from tests.tiny_envs import Counter, Faulty, Huge


def env_settings(**values):
    return check_env_names(load_settings(values={"env": values})).env


@pytest.mark.parametrize(
    ("env_id", "message"),
    [
        ("CartPol-v1", "Did you mean 'CartPole-v1'"),
        ("Taxi-v1", "Did you mean 'Taxi-v4'"),
        ("MiniGrid-DorKey-5x5-v0", "Did you mean 'MiniGrid-DoorKey-5x5-v0'"),
        ("tests.tiny_envs:Countr", "Did you mean 'Counter'"),
        ("no_such_module:Env", "no module 'no_such_module'"),
    ],
)
def test_an_unknown_environment_gets_a_suggestion(env_id, message):
    with pytest.raises(InputError, match=message):
        env_settings(id=env_id)


@pytest.mark.parametrize(
    ("env_id", "module", "extra"),
    [
        ("MiniGrid-Unheard-Of-v0", "minigrid", "minigrid"),
        ("ALE/Unheard-v5", "ale_py", "atari"),
        ("VizdoomUnheard-v1", "vizdoom", "vizdoom"),
        ("Hopper-v5", "mujoco", "mujoco"),
        ("LunarLander-v3", "Box2D", "box2d"),
    ],
)
def test_a_missing_family_names_its_extra(monkeypatch, env_id, module, extra):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == module else find_spec(name))
    with pytest.raises(InputError, match=rf"pip install '.\[{extra}\]'"):
        env_settings(id=env_id)


def test_a_module_in_the_working_directory_can_register_an_id(tmp_path, monkeypatch):
    (tmp_path / "my_tasks.py").write_text("import gymnasium\ngymnasium.register('Mine-v0', 'tests.tiny_envs:Counter')")
    monkeypatch.chdir(tmp_path)
    assert make_env(env_settings(id="my_tasks:Mine-v0", kwargs={"length": 9})).unwrapped.length == 9


def test_wrappers_apply_in_order_with_their_kwargs():
    wrappers = [{"id": "tests.tiny_envs:AddBonus", "kwargs": {"amount": 10}}, {"ClipReward": {"max_reward": 5}}]
    env = make_env(env_settings(id="tests.tiny_envs:Counter", wrappers=[*wrappers, wrappers[0]], max_episode_steps=1))
    env.reset()
    assert env.step(0)[1:4] == (15, False, True)


def test_an_environment_that_already_records_its_episodes_trains():
    with trainer_for(lambda: gym.wrappers.RecordEpisodeStatistics(Counter())) as trainer:
        assert len(trainer.update().episodes) == 21


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("CartPole-v1", {"env.kwargs.gravty": 3}, "could not be built.*gravty"),
        ("CartPole-v1", {"env.wrappers": ["TimeLimt"]}, "Did you mean 'TimeLimit'"),
        ("CartPole-v1", {"policy.encoder": "torch.nn:Flatten"}, "policy.encoder torch.nn:Flatten failed"),
        ("CartPole-v1", {"env.coordinates": ["obs.0", "obs.9"]}, "obs.9 is not a number here"),
        ("CartPole-v1", {"env.kwargs.thing": object()}, "inside an environment factory"),
        ("CartPole-v1", {"env.kwargs.maze": [[0] * 150] * 150}, "limit of 64 KiB.*inside an environment factory"),
        ("./tasks.py:Maze", {}, "name the module: tasks:Name"),
        (lambda env=Counter(): env, {"evaluation.every_steps": 1}, "environment of its own"),  # noqa: B008
        (Counter(), {}, "a function that returns a new environment"),
        (lambda env=Counter(): env, {"env.num_envs": 2}, "same environment twice"),  # noqa: B008
        (Huge, {"rollout.num_steps": 10**7}, "needs about 23.6 TB of memory"),
    ],
)
def test_wrong_input_is_refused_before_anything_is_written(tmp_path, env, settings, message):
    with pytest.raises(InputError, match=message):
        icm.train(env, 100, out=tmp_path / "run", settings=settings)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("subprocesses", [False, True])
def test_an_exception_keeps_the_users_frames_and_the_step(tmp_path, subprocesses):
    settings = SMALL | {"env.num_envs": 2, "env.subprocesses": subprocesses}
    with pytest.raises(RunError, match=r"At step 200: .* in step 2 of its episode with KeyError") as caught:
        icm.train(lambda: Faulty("raise"), 1000, 0, tmp_path, settings)
    assert [line.rpartition(" ")[2] for line in caught.value.frames.splitlines() if "File" in line] == [
        "step",
        "look_up_the_map",
    ]


def test_a_worker_that_dies_stops_the_run_and_leaves_no_process(tmp_path):
    before = set(multiprocessing.active_children())
    with pytest.raises(RunError, match=r"worker process of environment \d died \(killed by SIGKILL\)"):
        icm.train(lambda: Faulty("die"), 1000, 0, tmp_path, SMALL | {"env.num_envs": 3, "env.subprocesses": True})
    assert set(multiprocessing.active_children()) == before
    assert icm.load(tmp_path).step == 192


def test_deepsea_pays_only_for_going_right_all_the_way():
    def play(rights):
        env = DeepSea(size=5)
        obs, _ = env.reset(seed=sum(rights))
        total = 0.0
        for step, right in enumerate(rights):
            assert (obs.sum(), obs[step].sum()) == (1, 1)
            obs, reward, ended, _, info = env.step(env.right_action[obs == 1][0] ^ (not right))
            total += reward
            assert ended == (step == 4)
        return pytest.approx(total), info["is_success"]

    assert [play(r) for r in ([1] * 5, [0] * 5, [1, 1, 1, 1, 0], [0, 1, 1, 1, 1])] == [
        (0.99, True),
        (0, False),
        (-0.008, False),
        (-0.008, False),
    ]
    assert 0.3 < np.mean(DeepSea(size=14).right_action) < 0.7
