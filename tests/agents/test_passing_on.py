"""`predict`, the agent file, and the distribution in ONNX."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import icm
from tests.support import ROOT, SMALL, cli
from tests.tiny_envs import Masked, Sampled

MOVING = SMALL | {"ppo.lr": 0.02}
SEEN = spaces.Dict(cell=spaces.Discrete(9, start=-2), speed=spaces.Box(-1, 1, (2,)))
MIXED = spaces.Dict(gear=spaces.MultiDiscrete([2, 4], start=[1, -1]), push=spaces.Box(2, 8, (2,)))


@pytest.fixture(scope="module")
def pole(tmp_path_factory):
    return icm.train("CartPole-v1", 512, 0, tmp_path_factory.mktemp("pole"), MOVING)


@pytest.mark.parametrize(
    "settings", [{}, {"env.frame_stack": 3, "policy": {"memory": "lstm", "previous_action": True}}]
)
def test_a_batch_gets_the_actions_of_its_episodes_one_by_one(tmp_path, settings):
    agent = icm.train(lambda: Sampled(SEEN, MIXED), 128, 0, tmp_path, MOVING | settings)
    singles, state, rng = [icm.load(tmp_path) for _ in range(3)], None, np.random.default_rng(0)
    for step in range(10):
        obs = {"cell": rng.integers(-2, 7, 3), "speed": rng.uniform(-1, 1, (3, 2))}
        starts = np.array([step == 0, step % 4 == 0, True])
        actions, state = agent.predict(obs, state, starts)
        for row, single in enumerate(singles):
            if starts[row]:
                single.reset()
            expected = single.act({key: part[row] for key, part in obs.items()})
            assert (actions["gear"][row] == expected["gear"]).all()
            np.testing.assert_allclose(actions["push"][row], expected["push"], atol=1e-4)
    assert (state is None) == (not settings)


def test_sb3_evaluates_our_agent(pole):
    returns, _ = evaluate_policy(pole, make_vec_env("CartPole-v1", 2, seed=5), 2, return_episode_rewards=True)
    expected = []
    for seed in (5, 6):
        env = gym.make("CartPole-v1")
        obs, steps, ended = env.reset(seed=seed)[0], 0, False
        while not ended:
            obs, _, *flags, _ = env.step(pole.predict(obs)[0])
            steps, ended = steps + 1, any(flags)
        expected.append(steps)
    assert sorted(returns) == sorted(expected)
    with pytest.raises(icm.InputError, match=r"shape \(2, 5\), where \(2, 4\) is needed"):
        pole.predict(np.zeros((2, 5)))


def test_sampled_actions_vary_within_their_masks(tmp_path):
    agent = icm.train(Masked, 64, 0, tmp_path, SMALL)
    actions, _ = agent.predict(np.zeros((200, 3)), deterministic=False, action_masks=[[0, 1, 0, 1, 0]] * 200)
    assert set(actions) == {1, 3}


def test_the_agent_file_stands_for_its_folder(pole, tmp_path, monkeypatch):
    file = tmp_path / "pole.safetensors"
    assert cli("export", pole.folder, "--agent", file).exit_code == 0
    assert cli("evaluate", file, "--json").stdout == cli("evaluate", pole.folder, "--json").stdout != ""
    assert cli("play", file, "--gif", tmp_path / "a.gif", "--max-steps", 3).exit_code == 0
    assert cli("export", file, "--onnx", tmp_path / "a.onnx").exit_code == 0
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    assert cli("collect", file, "--dataset", "pole-v0", "--episodes", 1).exit_code == 0
    assert icm.load(file).step == 512 and "/policy/actor" in " ".join(safetensors.numpy.load_file(file))
    tuned = icm.train("CartPole-v1", 64, 0, tmp_path / "tuned", SMALL | {"init_from": file, "ppo.lr": 0})
    assert (tuned._policy.actor.state_dict().popitem()[1] == pole._policy.actor.state_dict().popitem()[1]).all()


def test_export_overwrites_neither_its_source_nor_a_runs_file(pole, tmp_path):
    cli("export", pole.folder, "--agent", file := tmp_path / "agent")
    for source, target in ((file, file), (pole.folder, pole.folder / "config.yaml")):
        before = target.read_bytes()
        assert cli("export", source, "--onnx", target).exit_code == 2 and target.read_bytes() == before


@pytest.mark.parametrize("name", ["format-1-recurrent", "format-1-pictures", "format-1-adapt"])
def test_an_older_run_makes_an_agent_file(tmp_path, name):
    folder = ROOT / "tests/saved_runs" / name
    assert cli("export", folder, "--agent", tmp_path / "agent").exit_code == 0
    assert icm.load(tmp_path / "agent")._policy.sha256() == icm.load(folder)._policy.sha256()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[:-9], "or a whole agent file"),
        (lambda content: b"", "or a whole agent file"),
        (lambda content: safetensors.numpy.save({"a": np.zeros(1)}), "or a whole agent file"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "does not match its checksum"),
    ],
)
def test_a_damaged_agent_file_is_refused(pole, tmp_path, spoil, message):
    cli("export", pole.folder, "--agent", file := tmp_path / "agent")
    file.write_bytes(spoil(file.read_bytes()))
    result = cli("evaluate", file)
    assert result.exit_code == 2 and message in result.stderr


@pytest.mark.parametrize("form", ["gaussian", "beta"])
def test_onnx_gives_the_distribution_that_the_agent_samples(tmp_path, form):
    agent = icm.train(
        lambda: Sampled(SEEN, MIXED), 128, 0, tmp_path, MOVING | {"policy": {"distribution": form, "log_std": -3}}
    )
    assert cli("export", tmp_path, "--onnx", tmp_path / "a.onnx", "--distribution").exit_code == 0
    obs = {"cell": np.full(4000, 3), "speed": np.full((4000, 2), 0.5, np.float32)}
    names = ["log_probs.gear", *(("mean.push", "std.push") if form == "gaussian" else ("alpha.push", "beta.push"))]
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    log_probs, mean, std = (part[0] for part in session.run(names, {f"obs.{key}": obs[key] for key in obs}))
    if form == "beta":
        a, b = mean, std
        mean, std = 2 + 6 * a / (a + b), 6 * np.sqrt(a * b / (a + b + 1)) / (a + b)
    agent.reset(seed=0)
    drawn, _ = agent.predict(obs, deterministic=False)
    shares = [np.bincount(column, minlength=4) / 4000 for column in (drawn["gear"] - [1, -1]).T]
    np.testing.assert_allclose(np.exp(log_probs), shares, atol=0.03)
    np.testing.assert_allclose([mean, std], [drawn["push"].mean(0), drawn["push"].std(0)], rtol=0.04)
