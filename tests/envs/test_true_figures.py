"""Tasks whose returns, masks, successes or levels could be misread without a word."""

import json
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers import ClipReward, NormalizeObservation, NormalizeReward
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import icm
from icm import InputError, RunError
from icm.envs.spaces.actions import ActionLayout, BadMask
from icm.envs.stepping.episodes import Episodes
from tests import habits
from tests.support import SMALL, cli, rows, summary, trainer_for
from tests.tiny_envs import Counter, Masked

QUICK = SMALL | {"engine": "torch"}
PAYS_20 = partial(Counter, length=1, reward=20.0)


@pytest.mark.parametrize(
    "factory",
    [
        lambda: SyncVectorEnv([lambda: NormalizeObservation(Counter())] * 2),
        lambda: AsyncVectorEnv([lambda: NormalizeObservation(Counter())] * 2),
        lambda: DummyVecEnv([lambda: NormalizeObservation(Counter())]),
        lambda: gym.wrappers.vector.NormalizeObservation(gym.make_vec("CartPole-v1", 2)),
        lambda: VecNormalize(DummyVecEnv([Counter])),
    ],
)
def test_statistics_that_would_be_lost_are_refused_before_training(tmp_path, factory):
    with pytest.raises(InputError, match=r"cannot be saved.*Leave it out"):
        icm.train(factory, 64, 0, tmp_path / "run", QUICK)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "factory",
    [
        lambda: NormalizeReward(PAYS_20()),
        lambda: ClipReward(NormalizeReward(PAYS_20()), -10, 10),
        lambda: AsyncVectorEnv([lambda: NormalizeReward(PAYS_20())] * 2),
        lambda: gym.wrappers.vector.NormalizeReward(SyncVectorEnv([PAYS_20] * 2)),
        lambda: VecNormalize(DummyVecEnv([PAYS_20]), norm_obs=False),
        lambda: VecNormalize(DummyVecEnv([PAYS_20]), training=False),
    ],
)
def test_returns_are_the_tasks_own_under_a_normaliser(tmp_path, factory):
    agent = icm.train(factory, 64, 0, tmp_path, QUICK)
    assert {row["return"] for row in rows(tmp_path / "episodes.csv")} == {"20"}
    assert icm.evaluate(agent, 2, env=factory).returns == [20, 20]


@pytest.mark.parametrize("scaling", ["auto", True, False])
def test_the_normalised_reward_is_learned_from_unless_the_scale_is_left_to_icm(scaling):
    with trainer_for(lambda: NormalizeReward(PAYS_20()), QUICK | {"env.normalize_reward": scaling}) as trainer:
        learned = trainer.collector.collect(0).fields.extrinsic.ravel().tolist()
    plain = NormalizeReward(PAYS_20())
    normalized = [plain.reset() and plain.step(0)[1] for _ in learned]
    assert learned == ([20] * 64 if scaling == "auto" else pytest.approx(normalized))


class ListedMoves(habits.Quiz):
    action_space = spaces.Discrete(3)

    def action_masks(self):
        return [0, 1, 2]


class OneMoreAction(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.action_space = spaces.Discrete(4)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (ListedMoves, r"action_masks\(\) holds 2, which is no flag"),
        (lambda: OneMoreAction(habits.Advised()), r"action_masks\(\) has 3 entries for 4 choices.*needs its own"),
        (lambda: OneMoreAction(habits.MaskedByKey()), "'action_mask' does not have one flag for each of the 4"),
    ],
)
def test_a_mask_that_cannot_be_read_is_refused(tmp_path, task, message):
    with pytest.raises((InputError, RunError), match=message):
        icm.train(task, 64, 0, tmp_path / "run", QUICK)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("mask", [[0, -np.inf, 0], [0.5, 0.5, 0], [1, np.nan, 0], [1, -1, 1]])
def test_only_0_and_1_are_flags(mask):
    with pytest.raises(BadMask, match="no flag"):
        ActionLayout(spaces.Discrete(3)).read_mask(mask)


def test_a_run_that_format_2_trained_without_its_unfit_mask_still_opens(tmp_path, monkeypatch):
    def task():
        return OneMoreAction(habits.Advised())

    with monkeypatch.context() as patch:
        today = Episodes.state_dict
        patch.setattr(Episodes, "state_dict", lambda self: today(self) | {"drops_unfit_mask": True})  # as migrated
        patch.delattr(habits.Advised, "action_masks")
        icm.train(task, 64, 0, tmp_path, QUICK)
    assert icm.evaluate(icm.resume(tmp_path, 128, env=task), 2, env=task).lengths == [4, 4]


def test_the_noisy_tv_passes_a_mask_method_on():
    wrappers = [{"icm.envs.wrappers:NoisyTV": {"idle_action": 0}}]
    with trainer_for(habits.Advised, QUICK | {"env.wrappers": wrappers}) as trainer:
        assert set(trainer.collector.collect(0).action.ravel().tolist()) == {0, 1, 3}


def test_an_agent_that_was_trained_with_masks_needs_one(tmp_path):
    trained = icm.train(Masked, 64, 0, tmp_path / "run", QUICK)
    cli("export", tmp_path / "run", "--agent", tmp_path / "agent")
    for agent in (trained, icm.load(tmp_path / "agent")):
        with pytest.raises(InputError, match=r"act\(obs, action_mask=mask\)"):
            agent.act(np.zeros(3))
        with pytest.raises(InputError, match=r"predict\(obs, action_masks=masks\)"):
            agent.predict(np.zeros((2, 3)))
        assert agent.act(np.zeros(3), action_mask=[0, 0, 0, 1, 0]) == 3


class FlagsOnlyWins(Counter):
    """After its first 70 steps, every fifth is a win."""

    def step(self, action):
        obs, *_ = super().step(action)
        return obs, 1.0, True, False, {"is_success": True} if self.total > 70 and self.total % 5 == 0 else {}


def test_an_episode_without_the_flag_has_failed_once_one_was_shown(tmp_path):
    settings = QUICK | {"rollout.num_steps": 50, "evaluation": {"every_steps": 50, "episodes": 1}}
    icm.train(FlagsOnlyWins, 150, 0, tmp_path, settings)
    assert [row["episode/success_rate"] for row in rows(tmp_path / "progress.csv")] == ["", "0.12", "0.2"]
    assert [row["eval/success_rate"] for row in rows(tmp_path / "progress.csv")] == ["", "0", "0"]
    assert [row["success"] for row in rows(tmp_path / "episodes.csv")] == ["0"] * 70 + ["0", "0", "0", "0", "1"] * 16
    assert icm.evaluate(tmp_path, 3).successes == [False] * 3


class RisingBar(gym.Env):
    """Every 10 wins move the goal one step further. A fresh copy begins at 1."""

    observation_space = spaces.Box(-12, 12, (2,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, shows_goal=True):
        self.wins, self.shows_goal = 0, shows_goal

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.time = 0
        self.goal = min(1 + self.wins // 10, 10)
        return self.observe(), {}

    def step(self, action):
        self.place = int(np.clip(self.place + 2 * action - 1, -12, 12))
        self.time += 1
        won = self.place == self.goal
        self.wins += won
        return self.observe(), float(won), won, self.time >= 8, {"is_success": won}

    def observe(self):
        return np.array([self.place, self.goal * self.shows_goal], np.float32)


@pytest.mark.parametrize("shows_goal", [True, False])
def test_a_curriculum_is_found_by_check_and_named_with_the_figures(tmp_path, caplog, shows_goal):
    kwargs = {"env.kwargs.shows_goal": shows_goal}
    (fault,) = icm.check(RisingBar, kwargs).faults
    assert fault.startswith("State is carried between episodes")

    icm.train(RisingBar, 256, 0, tmp_path / "run", QUICK | kwargs)
    assert "figures are of it as training left it" in caplog.text
    assert "RisingBar.goal went from 1 to" in summary(icm.resume(tmp_path / "run").folder)["carried_state"]
    cli("export", tmp_path / "run", "--agent", tmp_path / "agent")
    result = cli("evaluate", tmp_path / "agent", "--episodes", 1, "--json")
    assert "These figures are of a fresh copy" in result.stderr and json.loads(result.stdout)["carried_state"]


def test_evaluate_finds_carried_state_by_itself(tmp_path):
    agent = icm.train(habits.Quiz, 64, 0, tmp_path, QUICK)
    assert icm.evaluate(agent, 2).carried_state is None

    class Tiring(habits.Quiz):
        steps = 0

        def is_right(self, action):
            self.steps += 1
            return False

        def ask(self):
            return np.ones(2) / (1 + self.steps)

    assert icm.evaluate(agent, 2, env=Tiring).carried_state == "one seed gives another first observation"


class CountsEpisodes(habits.Quiz):
    def __init__(self):
        self.episodes, self.steps, self.log = 0, 0, []

    def step(self, action):
        self.steps += 1
        return super().step(action)

    def reset(self, **arguments):
        self.episodes += 1
        self.log.append(self.steps)
        return super().reset(**arguments)


class StartsAnywhere(Counter):
    def reset(self, **arguments):
        return np.random.rand(1), super().reset(**arguments)[1]


@pytest.mark.parametrize("task", [CountsEpisodes, StartsAnywhere])
def test_a_count_or_an_ignored_seed_is_no_curriculum(tmp_path, task):
    icm.train(task, 64, 0, tmp_path, QUICK)
    assert "carried_state" not in summary(tmp_path)


class AlwaysWins(Counter):
    def step(self, action):
        return *super().step(action)[:4], {"is_success": True}


def test_a_run_that_was_solved_is_finished_unless_more_steps_are_asked_for(tmp_path):
    solved = icm.train(AlwaysWins, 100_000, 0, tmp_path, QUICK | {"stop.success_rate": 0.9})
    before = (tmp_path / "episodes.csv").read_text()
    for _ in range(2):
        assert "already finished" in cli("resume", tmp_path).stderr
    assert (summary(tmp_path)["steps"], summary(tmp_path)["solved"]) == (solved.step, True)
    assert (tmp_path / "episodes.csv").read_text() == before
    assert icm.resume(tmp_path, 2500).step >= 2500 > solved.step
