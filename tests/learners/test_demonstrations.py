import shutil

import gymnasium as gym
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer

import icm
from icm.agents.dataset_reading import read_demonstrations
from icm.config.settings import EnvSettings
from icm.envs.footprints import Footprints
from icm.envs.spaces.spaces import Spaces
from tests.exploration.tasks import Ladder, Lock
from tests.support import SMALL, cli, outcome, trainer_for

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # Minari asks for an author, and more
LONG = {"env.id": "tests.exploration.tasks:Lock", "env.kwargs.length": 90, "rollout.num_steps": 512}


@pytest.fixture(autouse=True)
def datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    return tmp_path / "datasets"


def record(name, env, choose, seeds):
    """With Minari's own writer."""
    buffers = []
    for seed in seeds:
        observations, steps = [env.reset(seed=seed)[0]], []
        while not (steps and any(steps[-1][2:])):
            action = choose(observations[-1])
            obs, *result, _ = env.step(action)
            observations.append(obs)
            steps.append((action, *result))
        columns = dict(
            zip(("actions", "rewards", "terminations", "truncations"), map(list, zip(*steps, strict=True)), strict=True)
        )
        buffers.append(EpisodeBuffer(seed=seed, observations=observations, **columns))
    minari.create_dataset_from_buffers(
        name, buffers, observation_space=env.observation_space, action_space=env.action_space
    )


def record_lock(seeds):
    env = Lock(length=90)
    record("lock-v0", env, lambda place: env.code[place], seeds)


@pytest.mark.parametrize("seed", [3, 2**64 - 5, None])
def test_one_demonstration_opens_a_lock_that_is_not_found_in_that_time(tmp_path, seed):
    record_lock([seed])
    shown = icm.train(steps=5000, out=tmp_path / "shown", settings=LONG | {"imitation.dataset": "lock"})
    assert icm.evaluate(shown, 1).success_rate == 1
    assert icm.evaluate(icm.train(steps=5000, out=tmp_path / "alone", settings=LONG), 1).success_rate == 0


def test_one_success_among_more_failures_is_learned_from(caplog):
    env, episodes = Lock(length=90), []

    def choose(place):
        episodes.extend([place] * (place == 0))
        return env.code[place] if len(episodes) == 1 else (env.code[place] + 1) % env.action_space.n

    record("lock-v0", env, choose, [3, 4, 5])
    shown = icm.train(steps=5000, settings=LONG | {"imitation.dataset": "lock"})
    assert icm.evaluate(shown, 1).success_rate == 1
    assert "2 of the 3 demonstration(s) do no better than random play" in caplog.text


def test_check_finds_a_dataset_of_another_task():
    record_lock([3])
    (fault,) = icm.check("CartPole-v1", settings={"imitation.dataset": "lock"}).faults
    assert "has other spaces" in fault


def test_they_lie_in_the_store_and_are_no_success_of_the_run():
    record_lock([3, 4])
    with trainer_for(LONG["env.id"], LONG | {"imitation.dataset": "lock"}) as trainer:
        assert trainer.experience.count == 180 and trainer.team.ledger.first_success is None
        assert [episode.seed for episode in trainer.aids.demonstrations.episodes] == [3, 4]
        trainer.update()
    assert {episode.seed for episode in trainer.team.best.leading()} == {3, 4}


def test_plain_ppo_clones_them_and_a_resume_needs_no_dataset(tmp_path, datasets):
    record_lock([3, 4])
    settings = LONG | {"imitation.dataset": datasets / "lock-v0", "curiosity.kind": "none"}
    icm.train(steps=5000, out=tmp_path / "alone", settings=settings)
    icm.train(steps=5000, out=tmp_path / "stopped", settings=settings, callback=lambda update: update.step < 2000)
    shutil.rmtree(datasets)
    icm.resume(tmp_path / "stopped")
    assert outcome(tmp_path / "stopped") == outcome(tmp_path / "alone")
    assert icm.evaluate(tmp_path / "alone", 1).success_rate == 1


def test_poor_demonstrations_do_not_cap_the_return(tmp_path):
    record("poor-v0", gym.make("CartPole-v1"), lambda obs: int(obs[2] > 0), range(5))
    result = cli("train", "--env", "CartPole-v1", "--steps", "50k", "--demos", "poor", "--out", tmp_path / "run")
    assert "5 episode(s) of poor, with returns of 25 to 51" in result.stderr
    assert icm.evaluate(tmp_path / "run", 3).mean_return > 200


def test_our_own_dataset_is_read_with_its_frames_stacked(tmp_path):
    icm.train("Pendulum-v1", 64, 0, tmp_path / "run", SMALL)
    assert cli("collect", tmp_path / "run", "--dataset", "ours", "--episodes", 2, "--max-steps", 4).exit_code == 0
    kept = read_demonstrations("ours", Spaces.of(gym.make("Pendulum-v1"), EnvSettings(frame_stack=2)), 1e6)
    best = max(minari.load_dataset("ours-v0"), key=lambda episode: episode.rewards.sum())
    stacked = np.concatenate([best.observations[[0, 0, 1, 2]], best.observations[:4]], axis=1)
    assert (kept[0].obs["vector"][:4] == stacked).all() and np.allclose(2 * kept[0].actions, best.actions)


@pytest.mark.parametrize(
    ("name", "env", "message"),
    [
        ("lock", "CartPole-v1", "the observation 'obs' is Discrete(91) in it, and Box("),
        ("lock", "FrozenLake-v1", "the observation 'obs' is Discrete(91) in it, and Discrete(16) in this environment"),
        ("lokc", "CartPole-v1", "Did you mean 'lock-v0'?"),
        ("broken", "CartPole-v1", "The dataset broken cannot be read"),
    ],
)
def test_a_dataset_that_does_not_fit_is_refused_before_anything_is_written(tmp_path, datasets, name, env, message):
    record_lock([3])
    shutil.copytree(datasets / "lock-v0", datasets / "broken-v0")
    (datasets / "broken-v0/data/metadata.json").write_text("{")
    result = cli("train", "--env", env, "--demos", name, "--out", tmp_path / "run")
    assert result.exit_code == 2 and message in result.stderr and not (tmp_path / "run").exists()


def test_footprints_may_be_in_the_dataset_or_in_the_environment_alone():
    sides = {"bare": Ladder(limit=9), "marked": Footprints(Ladder(limit=9))}
    choices = [0, 1, 1, 2, 2, 0, 0, 1, 1]
    for name, env in sides.items():
        (obs, _), steps = env.reset(seed=0), [env.step(action) for action in choices]
        seen = [obs, *(step[0] for step in steps)]
        seen = {key: np.array([one[key] for one in seen]) for key in obs} if name == "marked" else seen
        ends = [False] * 8 + [True]
        buffer = EpisodeBuffer(0, 0, None, seen, choices, [0.0] * 9, ends, ends)
        minari.create_dataset_from_buffers(
            f"{name}-v0", [buffer], observation_space=env.observation_space, action_space=env.action_space
        )
    for env in sides.values():
        bare, marked = (read_demonstrations(name, Spaces.of(env, EnvSettings()), 1e6)[0].obs for name in sides)
        np.testing.assert_equal(bare, marked)
    assert marked["vector"][:, :3].any()
