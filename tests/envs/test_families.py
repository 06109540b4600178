"""The real simulators."""

import time

import psutil
import pytest

from icm.config import load_settings
from icm.envs.making import make_env
from tests.support import SMALL_FLAGS, cli_process, trainer_for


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
        second.load_state_dict(first.state_dict())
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
