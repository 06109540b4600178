import enum

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import icm
from icm import InputError
from icm.config import load_settings
from icm.config.labels import label
from icm.config.settings import EnvSettings
from icm.envs.making import make_env
from icm.errors import EnvError
from icm.maths.normalize import RewardNormalizer
from tests.rover import ESTIMATOR, ROVER, VECTOR, Telling
from tests.support import ENGINES, SMALL, cli, outcome, rows, trainer_for
from tests.tiny_envs import Counter

EVERYTHING = (
    ESTIMATOR
    | VECTOR
    | {
        "env.info_keys": ["speed"],
        "env.reward_gammas": [0.9, None],
        "policy.distribution": "beta",
        "ppo": {"lr_schedule": "adaptive", "noise_scale": True},
        "guidance.priors": {"crash": {"dims": 0, "alpha": 1, "beta": 2.5}},
        "curiosity": {"keys": ["position"], "episodic": "elliptical"},
    }
)


def two_rewards():
    return Counter(length=3, reward=np.array([1.0, -2.0]))


@pytest.mark.parametrize("engine", ENGINES)
def test_each_component_has_its_own_value_and_discount(engine):
    env = {"reward_weights": [2, 0.5], "reward_gammas": [0.5, None], "normalize_reward": False}
    settings = {"env": env, "rollout.gamma": 1, "ppo.lr": 0.02, "ppo.epochs": 10, "curiosity.kind": "none"}
    with trainer_for(two_rewards, settings | {"engine": engine, "total_steps": 1920}) as trainer:
        while not trainer.progress.finished:
            update = trainer.update()
        values = trainer.policy.critic(trainer.policy.normalizer({"vector": torch.tensor([[0.0], [1], [2]])})["vector"])
    torch.testing.assert_close(values, torch.tensor([[3.5, -3], [3, -2], [2, -1]]), atol=0.1, rtol=0)
    assert (update.mean_return, update.metrics["return/0"], update.metrics["return/1"]) == (3, 3, -6)


def test_components_keep_their_proportions_and_the_bonus_can_stay_apart():
    with trainer_for(two_rewards, {"env.reward_weights": [2, 0.5], "curiosity.value_head": True}) as trainer:
        trainer.update()
        first, second, bonus = trainer.storage.rewards.T
    torch.testing.assert_close(first, -2 * second)
    assert 0 < bonus.abs().max() < 0.1 < first.min()


def test_the_clip_keeps_the_sign_of_the_sum():
    rewards = torch.zeros(500, 1, 3)
    rewards[7, 0] = torch.tensor([100.0, -45, -45])
    assert RewardNormalizer(1, 0.99)(rewards, torch.zeros(500, 1, 1))[7, 0].tolist() == pytest.approx([10, -4.5, -4.5])


def test_a_bonus_of_scale_zero_changes_nothing(tmp_path):
    for name, curiosity in (("off", {"kind": "none"}), ("zero", {"scale": 0})):
        icm.train(ROVER, 128, 0, tmp_path / name, SMALL | VECTOR | {"curiosity": curiosity})
    assert outcome(tmp_path / "off")[0] == outcome(tmp_path / "zero")[0]


def test_info_keys_can_be_added_one_by_one():
    settings = load_settings(assignments=["env.info_keys=[a, b]", "env.info_keys.fuel.used=sum"])
    assert settings.env.info_keys == {"a": "mean", "b": "mean", "fuel.used": "sum"}


def test_a_wrapped_environment_can_be_made_again_from_its_spec():
    wrappers = [{"icm.envs.wrappers:NameObservations": {"row": [0], "column": [1]}}]
    env = make_env(EnvSettings(id="deep-sea-treasure-v0", wrappers=wrappers, reward_weights=[1, 2]))
    again = gym.make(env.spec, disable_env_checker=True)
    assert set(again.reset(seed=0)[0]) == {"row", "column"} and again.step(3)[1] == -2


@pytest.mark.parametrize(("weights", "best"), [([1, 0.1], 0), ([0.1, 1], 1)])
def test_the_weights_choose_the_behaviour(tmp_path, weights, best):
    class Either(Counter):
        def step(self, action):
            return self.obs, np.eye(2)[action], True, False, {}

    assert icm.train(Either, 512, 0, tmp_path, SMALL | {"env.reward_weights": weights, "ppo.lr": 0.01}).act([0]) == best


def test_mo_gymnasium_as_it_comes(tmp_path):
    refusal = cli("train", "--env", "deep-sea-treasure-v0", "--out", tmp_path / "run")
    assert refusal.exit_code == 2 and "env.reward_weights=[1,1]" in refusal.stderr and not any(tmp_path.iterdir())
    settings = {"env": {"reward_weights": [1, 0.5], "reward_names": ["treasure", "time"], "success_return": 0}}
    agent = icm.train("deep-sea-treasure-v0", 128, 0, tmp_path, SMALL | settings)
    episodes = rows(tmp_path / "episodes.csv")
    for row in episodes:
        assert float(row["return/time"]) == -int(row["length"])
        assert float(row["return"]) == pytest.approx(float(row["return/treasure"]) - 0.5 * int(row["length"]))
    assert episodes and icm.evaluate(agent, 1).mean_return <= 23.7 - 0.5


def test_a_reward_that_a_wrapper_has_summed_needs_no_weights(tmp_path):
    summed = {"env.wrappers": ["mo_gymnasium.wrappers:LinearReward"]}
    assert icm.train("deep-sea-treasure-v0", 64, 0, tmp_path, SMALL | summed).step == 64


@pytest.mark.parametrize(
    ("env", "settings", "error", "message"),
    [
        (two_rewards, {}, EnvError, r"env.reward_weights=\[1,1\]"),
        (two_rewards, {"env.reward_weights": [1, 1, 1]}, InputError, "3 weight.*2 component"),
        (ROVER, {"env.kwargs.vector": True, "env.reward_weights": 1}, InputError, "1 weight.*2 component"),
        (ROVER, VECTOR | {"env.reward_gammas": [0.9]}, InputError, "reward_gammas has 1 item"),
        (ROVER, VECTOR | {"env.reward_names": ["a b", "a,b"]}, InputError, "must differ"),
        (lambda: Counter(reward=[1, np.nan]), {"env.reward_weights": [1, 0]}, EnvError, "not finite"),
        (lambda: Telling(["x"]), {"env.info_keys": "word"}, EnvError, r"info\['word'\] is not a single number"),
    ],
)
def test_what_does_not_fit_is_named(tmp_path, env, settings, error, message):
    with pytest.raises(error, match=message):
        icm.train(env, 64, 0, tmp_path, SMALL | settings)


def test_reasons_and_info_reach_both_files(tmp_path, caplog):
    keys = {"t": "last", "parts.fuel": "sum", "tt": "mean"}
    settings = {"env.info_keys": keys, "rollout.num_steps": 12}
    icm.train(lambda: Telling([None, "crash", '=cmd("a,b")\n', "crash", "goal"]), 24, 0, tmp_path, SMALL | settings)
    episodes, (first, second) = rows(tmp_path / "episodes.csv"), rows(tmp_path / "progress.csv")
    assert [row["end_reason"] for row in episodes] == ["", "crash", "_cmd_a_b_", "crash", *["goal"] * 4]
    assert {(row["info/t"], row["info/parts_fuel"]) for row in episodes} == {("3", "6")}
    shares = [[row[f"end_reason/{why}"] for why in ("terminated", "crash", "goal")] for row in (first, second)]
    assert shares == [["0.25", "0.5", ""], ["0", "0", "1"]]
    assert first["info/parts_fuel"] == "6"
    assert caplog.text.count("no number under 'tt'") == 1


def test_a_mean_is_over_the_episodes_steps():
    with trainer_for(lambda: Telling(["x"]), {"env.info_keys": ["t"]}) as trainer:
        assert trainer.update().metrics["info/t"] == 2


def test_endless_reasons_share_one_column():
    with trainer_for(lambda: Telling([f"at {n}" for n in range(50)]), {"rollout.num_steps": 150}) as trainer:
        shares = {tag: share for tag, share in trainer.update().metrics.items() if tag.startswith("end_reason/")}
    assert (len(shares), shares["end_reason/other"]) == (33, 18 / 50)


def test_labels():
    why = enum.Enum("Why", "STALLED").STALLED
    assert label(enum.StrEnum("Why", {"CRASH": "crash"}).CRASH) == "crash"
    assert [label(value) for value in (why, -1, " hit wall ", "-2+3", "衝突")] == [
        *("STALLED", "-1", "hit_wall", "_2_3", "衝突")
    ]


@pytest.mark.parametrize("envs", [{"env.num_envs": 3}, {"env.num_envs": 2, "env.subprocesses": True}])
def test_everything_at_once_resumes_exactly(tmp_path, envs):
    settings = SMALL | EVERYTHING | envs | {"rollout.num_steps": 32}
    icm.train(ROVER, 384, 0, tmp_path / "alone", settings)
    icm.train(ROVER, 384, 0, tmp_path / "stopped", settings, callback=lambda update: update.step < 192)
    icm.resume(tmp_path / "stopped")
    assert outcome(tmp_path / "stopped") == outcome(tmp_path / "alone")
    timeless = [
        [{tag: cell for tag, cell in row.items() if not tag.startswith("time/")} for row in rows(run / "progress.csv")]
        for run in (tmp_path / "alone", tmp_path / "stopped")
    ]
    assert timeless[0] == timeless[1]
    assert {"end_reason/crash", "return/effort", "info/speed", "guidance/kl", "ppo/kl"} <= timeless[0][-1].keys()


def test_the_wrappers_of_the_presets():
    from icm.envs.wrappers import LanderEndings, NameObservations

    whole = gym.make("Pendulum-v1")
    named = NameObservations(gym.make("Pendulum-v1"), angle=[0, 1], velocity=[2])
    assert named.observation_space["velocity"] == spaces.Box(-8, 8, (1,))
    np.testing.assert_equal(named.reset(seed=0)[0]["angle"], whole.reset(seed=0)[0][:2])
    lander, over = LanderEndings(gym.make("LunarLander-v3")), False
    lander.reset(seed=0)
    while not over:
        _, _, over, _, info = lander.step(0)
    assert info == {"end_reason": "crash", "is_success": False}
