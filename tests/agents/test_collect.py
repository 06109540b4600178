import errno
import itertools
import shutil

import gymnasium as gym
import minari
import numpy as np
import pytest

import icm
from icm.agents import dataset_files
from icm.curiosity.transitions import Transitions
from icm.runs.saved import SavedRun
from tests.support import SMALL, cli

QUICK = SMALL | {"engine": "torch"}


class Gallery(gym.Env):
    """Noise pictures, nested, and changed in place."""

    def __init__(self):
        picture = gym.spaces.Box(0, 255, (32, 32, 3), np.uint8)
        self.observation_space = gym.spaces.Dict(picture=picture, pair=gym.spaces.Tuple([gym.spaces.Discrete(3)] * 2))
        self.action_space = gym.spaces.Discrete(2)
        self.picture = np.zeros(picture.shape, np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._observe(), {}

    def step(self, action):
        self.steps += 1
        return self._observe(), 0.0, self.steps == 2, False, {}

    def _observe(self):
        self.picture[:] = self.np_random.integers(256, size=self.picture.shape)
        return {"picture": self.picture, "pair": (self.steps, 1)}


@pytest.fixture(autouse=True)
def datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    return tmp_path / "datasets"


@pytest.fixture(scope="module")
def pole(tmp_path_factory):
    return icm.train("CartPole-v1", 64, out=tmp_path_factory.mktemp("pole"), settings=QUICK).folder


def test_minari_replays_the_episodes_with_their_states_and_bonus(pole):
    assert cli("collect", pole, "--episodes", 3, "--dataset", "poles/first").exit_code == 0
    dataset, run = minari.load_dataset("poles/first-v0"), SavedRun(pole)
    assert list(minari.list_local_datasets()) == ["poles/first-v0"]
    assert [episode.rewards.sum() for episode in dataset] == icm.evaluate(pole, 3).returns
    env = dataset.recover_environment()
    for episode, metadata in zip(dataset, dataset.storage.get_episode_metadata(range(3)), strict=True):
        replayed = [env.reset(seed=metadata["seed"])[0], *(env.step(action)[0] for action in episode.actions)]
        np.testing.assert_array_equal(episode.observations, replayed)
        np.testing.assert_array_equal(episode.infos["state"].astype(np.float32), replayed)
        assert episode.terminations.tolist() == [False] * (len(episode) - 1) + [True]
        obs = run.agent()._policy.normalizer.shift.new_tensor(episode.observations)
        pairs = Transitions({"vector": obs[:-1]}, {"vector": obs[1:]}, obs.new_tensor(episode.actions)[:, None])
        np.testing.assert_allclose(
            episode.infos["bonus"], [0, *run.curiosity(run.agent()).model_scores(pairs)[0]], rtol=1e-5
        )


def test_episodes_take_the_starts_in_turn_and_a_cut_one_is_truncated(pole, tmp_path):
    (tmp_path / "starts.yaml").write_text("- {state: [1, 0, 0, 0]}\n- {state: [2, 0, 0, 0], options: {odd: [1, [2]]}}")
    cli("collect", pole, "--starts", tmp_path / "starts.yaml", "--episodes", 3, "--max-steps", 2, "--dataset", "a-v1")
    episodes = list(minari.load_dataset("a-v1"))
    assert [episode.observations[0, 0] for episode in episodes] == [1, 2, 1]
    assert (episodes[0].truncations.tolist(), episodes[0].terminations.tolist()) == ([False, True], [False, False])


def test_nested_pictures_are_stored_exactly(tmp_path):
    folder = icm.train(Gallery, 64, out=tmp_path / "run", settings=QUICK | {"curiosity.kind": "none"}).folder
    assert "shows no simulator state" in cli("collect", folder, "--episodes", 1, "--dataset", "art-v0").stderr
    dataset, env = minari.load_dataset("art-v0"), Gallery()
    (metadata,) = dataset.storage.get_episode_metadata([0])
    first = env.reset(seed=metadata["seed"])[0]["picture"]
    np.testing.assert_array_equal(dataset[0].observations["picture"][0], first)
    assert dataset[0].observations["pair"][0].tolist() == [0, 1, 2]
    assert dataset[0].infos["bonus"].tolist() == [0, 0, 0]


def test_a_dataset_is_never_overwritten(pole, datasets):
    cli("collect", pole, "--episodes", 1, "--dataset", "kept-v0")
    before = {path: path.read_bytes() for path in datasets.rglob("*.*")}
    result = cli("collect", pole, "--episodes", 2, "--dataset", "kept")
    assert (result.exit_code, "kept-v0 already exists" in result.stderr) == (2, True)
    assert {path: path.read_bytes() for path in datasets.rglob("*.*")} == before


@pytest.mark.parametrize("name", ["../out", "two words", "", "data/x-v0"])
def test_a_bad_name_writes_nothing(pole, tmp_path, name):
    assert cli("collect", pole, "--dataset", name).exit_code == 2
    assert list(tmp_path.rglob("*.json")) == []


@pytest.mark.parametrize(("error", "code"), [("interrupt", 130), ("fault", 1)])
def test_finished_episodes_outlive_whatever_stops_the_rest(tmp_path, error, code):
    settings = QUICK | {"env.kwargs": {"at": 71, "error": error}, "curiosity.kind": "none"}
    folder = icm.train("tests.model_based.lines:Failing", 64, out=tmp_path / "run", settings=settings).folder
    result = cli("collect", folder, "--episodes", 50, "--dataset", "cut-v0")
    assert (result.exit_code, "keeps the 17 finished" in result.stderr) == (code, True)
    assert [len(episode) for episode in minari.load_dataset("cut-v0")] == [4] * 17


@pytest.mark.parametrize("failing", range(7))
def test_whichever_write_fails_or_is_the_last_the_dataset_opens(pole, datasets, tmp_path, monkeypatch, failing):
    """Each episode takes three writes. The folder is copied as a kill in the middle of one would leave it."""
    writes, write = itertools.count(), dataset_files.write_atomically

    def filling_up(path, content):
        if next(writes) == failing:
            path.with_name(f".{path.name}.part").write_bytes(content[:9])
            shutil.copytree(datasets, tmp_path / "killed")
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    monkeypatch.setattr("icm.agents.datasets.SECONDS_BETWEEN_WRITES", 0)
    monkeypatch.setattr(dataset_files, "write_atomically", filling_up)
    result = cli("collect", pole, "--episodes", 3, "--dataset", "full-v0")
    assert (result.exit_code, "No space left" in result.stderr) == (1, True)
    expected = icm.evaluate(pole, 2).returns[: failing // 3]
    for root in (datasets, tmp_path / "killed"):
        monkeypatch.setenv("MINARI_DATASETS_PATH", str(root))
        found = [
            episode.rewards.sum() for name in minari.list_local_datasets() for episode in minari.load_dataset(name)
        ]
        assert (found, (root / "full-v0").exists()) == (expected, bool(expected))
    assert list(datasets.rglob("part-*")) == []


def two_poles():
    return gym.make_vec("CartPole-v1", 2, "sync")


def test_a_batched_simulators_episodes_claim_no_seed(tmp_path):
    run = icm.train(two_poles, 64, out=tmp_path / "run", settings=QUICK).folder
    assert cli("collect", run, "--dataset", "poles-v0", "--episodes", 2).exit_code == 0
    assert [one.get("seed") for one in minari.load_dataset("poles-v0").storage.get_episode_metadata([0, 1])] == [
        None
    ] * 2
