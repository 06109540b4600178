import json

import gymnasium as gym
import numpy as np
import pytest

import icm
from icm.config import load_settings, settings_to_yaml
from icm.config.loading import settings_from_yaml
from icm.config.starts import read_starts
from icm.envs.making import make_env
from icm.envs.simulators import find_simulator
from icm.envs.starts import check_starts, reset_at
from icm.errors import InputError
from tests.model_based.lines import Line, SettableLine
from tests.support import SMALL, cli, outcome, rows

LINE = "tests.model_based.lines:SettableLine"
QUICK = SMALL | {"curiosity.kind": "none", "engine": "torch"}


def starts_in(tmp_path, content):
    (tmp_path / "starts.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / "starts.yaml"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return icm.train(LINE, 64, out=tmp_path_factory.mktemp("line"), settings=QUICK).folder


@pytest.mark.parametrize(
    "content",
    [
        "- {seed: 1000}\n- {options: {x: 0.001}, state: [2, 0.5]}\n",
        "starts:\r\n  - Seed: 1e3\r\n  - OPTIONS: {x: 1e-3}\r\n    state: ['2', .5]\r\n    seed:\r\n".encode("utf-16"),
        '\ufeff[1000, {"options": {"x": 0.001}, "state": [2.0, 0.5]}]',
    ],
)
def test_a_file_reads_the_same_however_it_is_typed(tmp_path, content):
    assert read_starts(starts_in(tmp_path, content)) == ({"seed": 1000}, {"options": {"x": 0.001}, "state": [2, 0.5]})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# nothing yet\n", "holds no starts"),
        ("seed: 1\n", "must be a list"),
        ("- {seed: 1}\n- {sed: 2}\n", "line 2: start 2 has the unknown key 'sed'. Did you mean 'seed'"),
        ("- {seed: -1}", "seed must be a whole number"),
        ("- {seed: 1.5}", "seed must be a whole number"),
        ("- {seed: true}", "seed must be a whole number"),
        ("- {options: [1]}", "options must be `key: value` pairs"),
        ("- options:\n    x: 0,5\n", "0,5 is not a number"),
        ("- {state: [1, .nan]}", "finite numbers"),
        ("- {qpos: [1]}", r"Write state: \{qpos"),
        ("- {state: {qpos: [1]}}", "both qpos and qvel"),
        ("- {seed: 1}\n" * 6000, "limit of 64 KiB"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_file_is_refused_by_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_starts(starts_in(tmp_path, content))


def test_settings_hold_the_starts_and_not_their_file(tmp_path):
    file = starts_in(tmp_path, "- {seed: 7, options: {word: 'no'}}")
    settings = load_settings(assignments=[f"env.starts={file}"])
    file.unlink()
    assert settings.env.starts == ({"seed": 7, "options": {"word": "no"}},)
    assert settings_from_yaml(settings_to_yaml(settings), "config.yaml") == settings


@pytest.mark.parametrize(
    ("env_id", "state", "expected"),
    [
        ("Pendulum-v1", [np.pi / 2, 3], [0, 1, 3]),
        ("CartPole-v1", [0.5, 0, 0.125, 1], [0.5, 0, 0.125, 1]),
        ("MountainCar-v0", [0.25, 0.0625], [0.25, 0.0625]),
        ("Acrobot-v1", [0, np.pi, 1, 2], [1, 0, -1, 0, 1, 2]),
        ("FrozenLake-v1", [6], 6),
        ("IcyGrid-v0", [3, 8], [3, 8]),
        ("InvertedPendulum-v5", {"qpos": [0.5, 0.125], "qvel": [1, 2]}, [0.5, 0.125, 1, 2]),
    ],
)
def test_a_state_gives_its_observation(env_id, state, expected):
    env = gym.make(env_id)
    np.testing.assert_allclose(reset_at(env, {"state": state}, 0)[0], expected, atol=1e-6)
    assert "reset" not in vars(env.unwrapped)


def test_a_state_that_was_read_repeats_the_next_step():
    env = make_env(load_settings(values={"env.id": "gymnasium_robotics:PointMaze_UMaze-v3"}).env)
    env.reset(seed=1)
    env.step(np.ones(2))
    state, following = find_simulator(env.unwrapped).state(), env.step(np.ones(2))[0]
    assert reset_at(env, {"seed": 1, "state": state}, 0)[0]["observation"].tolist() == state.tolist()
    np.testing.assert_equal(env.step(np.ones(2))[0], following)


def test_wrappers_see_the_restored_observation_as_the_first():
    env = gym.wrappers.FrameStackObservation(SettableLine(), 2)
    assert reset_at(env, {"state": [5.0]}, 0)[0].tolist() == [[5], [5]]


@pytest.mark.parametrize(
    ("make", "start", "message"),
    [
        (SettableLine, {"state": [1, 2]}, "Start 2: state has 2 number.*SettableLine has 1"),
        (SettableLine, {"state": {"qpos": [1], "qvel": [1]}}, "has no qpos and qvel"),
        (SettableLine, {"options": {"x": "far"}}, "Start 2 was refused by the environment with ValueError"),
        (Line, {"state": [1]}, "The state of Line cannot be set"),
        (lambda: gym.make("FrozenLake-v1"), {"state": [16]}, "16 is not in Discrete"),
        (lambda: gym.make("IcyGrid-v0"), {"state": [1.5, 2]}, "is not a cell of the 11 by 9 grid"),
    ],
)
def test_a_start_that_does_not_fit_is_named(make, start, message):
    with pytest.raises(InputError, match=message):
        check_starts(make(), [{"seed": 0}, start])


def test_evaluate_reports_each_start_in_order(run, tmp_path):
    file = starts_in(tmp_path, "- {state: [1000]}\n- {options: {x: -1000}}\n- {options: {x: 5}, state: 100}\n")
    result = json.loads(cli("evaluate", run, "--starts", file, "--json").stdout)
    # Four steps from x pay 4x, give or take 1 + 2 + 3 + 4.
    assert result["returns"] == pytest.approx([4000, -4000, 400], abs=10)
    assert (result["episodes"], result["successes"]) == (3, [None] * 3)
    table = cli("evaluate", run, "--starts", file).stdout.splitlines()[2:5]
    assert [float(line.split()[1]) for line in table] == result["returns"]
    assert cli("evaluate", run, "--starts", file, "--episodes", 3).exit_code == 2


def test_training_draws_every_start_and_resumes_without_the_file(tmp_path):
    file = starts_in(tmp_path, "- {state: [1000]}\n- {options: {x: -1000}}\n")
    settings = QUICK | {"env": {"starts": file, "kwargs": {"length": 5}}}
    icm.train(LINE, 128, out=tmp_path / "whole", settings=settings)
    icm.train(LINE, 128, out=tmp_path / "parts", settings=settings, callback=lambda update: False)
    file.unlink()
    icm.resume(tmp_path / "parts")
    assert {round(float(row["return"]), -2) for row in rows(tmp_path / "whole/episodes.csv")} == {5000, -5000}
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")


def test_rollouts_begin_at_the_state_and_keep_to_their_length(run):
    found = icm.rollouts(run, np.array([50.0]), count=8, length=3, stochastic=True)
    assert len(found) == 8
    assert len({tuple(one.actions) for one in found}) > 1
    for one in found:
        path = 50 + np.cumsum([0, *(2 * action - 1 for action in one.actions)])
        assert len(path) == 4
        assert one.states[:, 0].tolist() == np.ravel(one.observations).tolist() == path.tolist()
        assert one.rewards.tolist() == path[1:].tolist()
    assert len(icm.rollouts(run, [0], length=99)[0].actions) == 4
