import io
import json
import pickle
import shutil

import gymnasium as gym
import numpy as np
import pytest
import scipy.stats
import torch
from PIL import Image, ImageSequence
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import icm
from icm import InputError
from icm.agents.evaluation import confidence_interval
from icm.agents.playback import CHART_HEIGHT, PAST
from tests.support import ROOT, SMALL, cli, outcome, rows, summary
from tests.tiny_envs import Counter, Sampled, Unseeded


@pytest.fixture(scope="module")
def cartpole(tmp_path_factory):
    return icm.train("CartPole-v1", 1024, 0, tmp_path_factory.mktemp("run"), SMALL | {"env.success_return": 60})


def test_a_loaded_agent_acts_the_same_near_1000_without_its_environment_or_pickle(tmp_path, monkeypatch):
    space = gym.spaces.Box(999, 1001, (3,), seed=0)
    trained = icm.train(lambda: Sampled(space, gym.spaces.Box(-1, 1, (2,))), 256, 0, tmp_path, SMALL)
    for module, name in ((pickle, "load"), (pickle, "loads"), (pickle, "Unpickler"), (torch, "load")):
        monkeypatch.setattr(module, name, None)
    loaded, observations = icm.load(tmp_path), [space.sample() for _ in range(20)]
    actions = [trained.act(obs) for obs in observations]
    loaded.act(np.zeros(3))  # would move statistics that were not frozen
    np.testing.assert_array_equal([loaded.act(obs) for obs in observations], actions)
    assert np.ptp(actions, axis=0).all()
    assert loaded._policy.normalizer.scale.tolist() == pytest.approx([3**0.5] * 3, rel=0.1)
    assert loaded.observation_space == space


def test_memory_lasts_until_reset(tmp_path):
    agent = icm.train("Pendulum-v1", 64, 0, tmp_path, SMALL | {"policy.memory": "gru"})
    first, second = (agent.act([1, 0, 3]) for _ in range(2))
    agent.reset()
    assert agent.act([1, 0, 3]) == first != second


def test_a_wrong_observation_is_explained(cartpole):
    with pytest.raises(InputError, match=r"has shape \(3,\), but its space has \(4,\)"):
        cartpole.act([0, 0, 0])


def test_evaluation_figures_follow_from_its_returns(cartpole):
    result = icm.evaluate(cartpole, 12, stochastic=True)
    returns = np.array(result.returns)
    assert result.confidence_interval == pytest.approx(scipy.stats.ttest_1samp(returns, 0).confidence_interval())
    assert (result.mean_return, result.success_rate) == pytest.approx((returns.mean(), (returns >= 60).mean()))
    assert result == icm.evaluate(cartpole.folder, 12, stochastic=True)
    assert result.returns not in (
        icm.evaluate(cartpole, 12).returns,
        icm.evaluate(cartpole, 12, seed=1, stochastic=True).returns,
    )


def test_short_episodes_are_not_favoured_and_endless_ones_are_capped(tmp_path):
    class ShortThenLong(Counter):
        def reset(self, **kwargs):
            self.length = 100 if self.length == 1 else 1
            return super().reset(**kwargs)

    agent = icm.train(ShortThenLong, 128, 0, tmp_path, SMALL | {"env.num_envs": 2})
    assert icm.evaluate(agent, 2, env=ShortThenLong).mean_length == 50.5
    capped = icm.evaluate(agent, 2, env=lambda: Counter(length=-1), max_steps=40)
    assert (capped.lengths, capped.capped_episodes, capped.success_rate) == ([40, 40], 2, None)


def test_evaluating_during_training_changes_nothing(tmp_path):
    base = SMALL | {"policy.memory": "gru", "env.frame_stack": 2}
    evaluation = {"every_steps": 128, "episodes": 2, "gif": True}
    icm.train("CartPole-v1", 320, 0, tmp_path / "plain", base)
    icm.train("CartPole-v1", 320, 0, tmp_path / "watched", base | {"evaluation": evaluation})
    assert outcome(tmp_path / "watched") == outcome(tmp_path / "plain")
    assert [row["step"] for row in rows(tmp_path / "watched/progress.csv") if row["eval/mean_return"]] == [
        "128",
        "256",
        "320",
    ]
    board = EventAccumulator(str(tmp_path / "watched")).Reload()
    assert Image.open(io.BytesIO(board.Images("eval/episode")[-1].encoded_image_string)).n_frames > 5
    assert b"memory: gru" in board.Tensors("settings/text_summary")[0].tensor_proto.string_val[0]


def test_evaluating_leaves_the_global_generators_as_they_were(tmp_path):
    after = []
    for name, every_steps in (("plain", None), ("watched", 64)):
        np.random.seed(0)
        torch.manual_seed(0)
        icm.train(Unseeded, 128, 0, tmp_path / name, SMALL | {"evaluation.every_steps": every_steps})
        after.append((np.random.rand(), torch.rand(1).item()))
    assert after[0] == after[1]


def test_the_gif_has_a_frame_per_step_and_a_chart_that_fills(cartpole, tmp_path):
    result = cli("play", cartpole.folder, "--gif", tmp_path / "play.gif")
    frames = [
        np.asarray(frame.convert("RGB"), int) for frame in ImageSequence.Iterator(Image.open(tmp_path / "play.gif"))
    ]
    assert (result.exit_code, len(frames)) == (0, icm.evaluate(cartpole, 1).lengths[0] + 1)
    lit = [(np.abs(frame[-CHART_HEIGHT + 26 :] - PAST).max(2) < 20).sum() for frame in frames]
    assert lit[0] == 0 < lit[len(lit) // 2] < lit[-1]


def test_play_in_a_window_and_without_a_way_to_render(cartpole, tmp_path):
    assert "Episode 1: 3 steps" in cli("play", cartpole.folder, "--episodes", 1, "--max-steps", 3).stdout
    icm.train(Counter, 64, 0, tmp_path, SMALL)
    result = cli("play", tmp_path, "--gif", tmp_path / "play.gif")
    assert (result.exit_code, "render_mode='rgb_array'" in result.stderr) == (2, True)


def test_a_new_run_starts_from_anothers_weights(cartpole, tmp_path):
    frozen = SMALL | {"init_from": cartpole.folder, "ppo.lr": 0}
    agent = icm.train("CartPole-v1", 64, 5, tmp_path / "warm", frozen)
    assert all(map(torch.equal, agent._policy.parameters(), cartpole._policy.parameters()))
    assert agent._policy.normalizer.moments.count == 1024 + 64
    for env, change, message in (
        ("CartPole-v1", {"env.normalize_obs": False}, "need env.normalize_obs=true"),
        ("Acrobot-v1", {}, "was trained on"),
        ("CartPole-v1", {"policy.hidden": [8]}, "another network"),
    ):
        with pytest.raises(InputError, match=message):
            icm.train(env, 64, 0, tmp_path / "wrong", frozen | change)


def test_the_first_saved_run_still_opens(tmp_path, caplog):
    folder = shutil.copytree(ROOT / "tests" / "saved_runs" / "format-1", tmp_path / "run")
    agent, before = icm.load(folder), (folder / "episodes.csv").read_text()
    assert agent._policy.sha256() == summary(folder)["weights_sha256"]
    for case in json.loads((folder / "expected_actions.json").read_text()):
        np.testing.assert_allclose(agent.act(case["obs"]), case["action"], atol=1e-5)
    assert icm.resume(folder, steps=agent.step + 1).step > agent.step
    assert (folder / "episodes.csv").read_text().startswith(before)
    assert "step 0" not in caplog.text


@pytest.mark.parametrize(
    ("returns", "successes", "expected"),
    [
        ([1.0] + [0.0] * 19, [False] * 20, (0.00888, 0.23613)),  # Wilson's, for 1 of 20
        ([-1.0] + [9.0] * 19, [False] + [True] * 19, (6.6387, 8.9112)),
        ([0.9, 0.7] + [0.0] * 18, [True] * 2 + [False] * 18, (0, 0.19624)),
        ([1.0] * 20, [True] * 20, (0.83887, 1)),  # 20 / (20 + 1.96²)
        ([0.0] * 20, [False] * 20, (0, 0.16113)),
        ([0.0] * 20, [None] * 20, (0, 0)),  # nothing says that it could pay 1
    ],
)
def test_the_interval_of_a_success_rate_stays_within_its_range(returns, successes, expected):
    assert confidence_interval(returns, successes) == pytest.approx(expected, abs=1e-4)
