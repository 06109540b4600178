import shutil

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import icm
from icm.envs.goals import goal_outcomes
from icm.envs.stepping.routes import Route
from icm.experience.returns import Windows
from tests.exploration.tasks import Yard
from tests.support import outcome, trainer_for

QUICK = {"rollout.num_steps": 512, "ppo.epochs": 2, "ppo.mini_batch_num": 4, "replay.ratio": 8}


class Ledge(gym.Env):
    """Squares 5 to 14, and a goal on the last. A step costs 1 unless it lands on the goal. The second action falls."""

    action_space = spaces.Discrete(3)
    observation_space = spaces.Dict({name: spaces.Discrete(10, start=5) for name in ("achieved_goal", "desired_goal")})

    def compute_reward(self, achieved_goal, desired_goal, info):
        return 0.0 if achieved_goal == desired_goal else -1.0

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return achieved_goal == desired_goal

    def reset(self, *, seed=None, options=None):
        self.place = 5
        return {"achieved_goal": 5, "desired_goal": 14}, {}

    def step(self, action):
        self.place += action == 0
        obs = {"achieved_goal": self.place, "desired_goal": 14}
        return obs, self.compute_reward(self.place, 14, {}), action == 1 or self.place == 14, False, {}


def store(trainer, *episodes):
    for actions in episodes:
        trace = trainer.envs.call_one(0, "follow", Route(0, np.array(actions, np.float32)[:, None]))
        trainer.team.store(trace._replace(replayed=False), "walks")
    return trainer.team.replay.hindsight


@pytest.mark.parametrize(
    ("row", "square", "expected"),
    [
        (0, 7, (-1, 0)),  # reached by the second step, which ends the episode
        (0, 14, (-1.75, 0.125)),
        (7, 13, (0, 0)),
        (7, 6, (-1.5, 0.25)),  # the real goal no longer pays, or ends it
        (10, 14, (-1.5, 0)),  # a fall does, under any goal
    ],
)
def test_returns_under_another_goal(row, square, expected):
    with trainer_for(Ledge, {}) as trainer:
        hindsight = store(trainer, [0] * 9, [0, 1])
        windows = Windows.of(trainer.experience, np.array([row]), 3)
        drawn = windows.returns(*hindsight.outcomes(windows, np.array([[square - 5]], np.uint8)), 0.5)
    assert (drawn.returns.item(), drawn.discounts.item()) == expected


def test_goals_come_from_later_in_the_episodes_that_got_somewhere():
    with trainer_for(Ledge, {}) as trainer:
        hindsight = store(trainer, *[[2] * 8 + [1]] * 20, [2, 2, 0, 0, 1])
        rows, goals = hindsight.draw_achieved(500, np.random.default_rng(0))
    pairs = set(zip((rows - 200).tolist(), goals[:, 0].tolist(), strict=True))
    assert pairs == {(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (2, 1), (2, 2), (3, 2), (4, 2)}


class CostlyFall(Ledge):
    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, reward - 50 * (action == 1), *rest


def test_a_cost_that_no_goal_explains_is_paid_under_every_goal():
    with trainer_for(CostlyFall, {}) as trainer:
        hindsight = store(trainer, [0, 1])
        rewards, _ = hindsight.outcomes(Windows.of(trainer.experience, np.array([0]), 2), np.array([[1]], np.uint8))
    assert rewards.tolist() == [[0, -50]]


@pytest.mark.parametrize(("wins", "share"), [(0, 0.9), (2, 0.45), (4, 0.3)])
def test_fewer_rows_get_another_goal_as_episodes_reach_their_own(wins, share):
    with trainer_for(Ledge, {}) as trainer:
        hindsight = store(trainer, *[[0] * 9] * wins, *[[0, 1]] * (4 - wins))
        assert hindsight.share_of_rows(np.random.default_rng(0)) == pytest.approx(share)


class Rail(gym.Env):
    """One step to (1, 7). Goals vary along the rail alone, and are met within `tolerance`."""

    action_space = spaces.Discrete(1)
    observation_space = spaces.Dict({name: spaces.Box(-9, 9, (2,)) for name in ("achieved_goal", "desired_goal")})

    def __init__(self, tolerance):
        self.tolerance = tolerance

    def compute_reward(self, achieved_goal, desired_goal, info):
        return 1.0 * (np.linalg.norm(achieved_goal - desired_goal, axis=-1) <= self.tolerance)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = np.float32([self.np_random.uniform(3, 5), 7])
        return {"achieved_goal": np.float32([0, 7]), "desired_goal": self.goal}, {}

    def step(self, action):
        return {"achieved_goal": np.float32([1, 7]), "desired_goal": self.goal}, 0.0, False, True, {}


@pytest.mark.parametrize("tolerance", [0, 0.05, 0.3])
def test_an_achieved_goal_is_blurred_as_far_as_the_task_forgives_and_others_are_the_tasks_own(tolerance):
    with trainer_for(lambda: Rail(tolerance), {}) as trainer:
        for seed in range(200):
            trace = trainer.envs.call_one(0, "follow", Route(seed, np.zeros((1, 1), np.float32)))
            trainer.team.store(trace._replace(replayed=False), "walks")
        _, goals = trainer.team.replay.hindsight.draw(4000, np.random.default_rng(0))
    blur, swapped = np.abs(goals[:3000, 0] - 1), goals[3000:, 0]
    assert (goals[:, 1] == 7).all() and swapped.min() >= 3
    assert (blur <= tolerance).mean() > 0.8 and blur.max() >= tolerance / 2


class Nearness(gym.Env):
    def __init__(self, rule):
        self.compute_reward = lambda achieved_goal, desired_goal, info: rule(achieved_goal - desired_goal)


@pytest.mark.parametrize(
    "rule",
    [
        lambda gap: -np.abs(gap).sum(-1),
        lambda gap: -float(np.abs(gap).sum()),
        lambda gap: -np.abs(gap).sum(0),  # given a square batch, it answers in the right shape, wrongly
        lambda gap: -sum(part if part > 0 else -part for part in gap),
    ],
)
def test_a_rule_for_one_pair_gives_the_same_as_one_for_many(rule):
    achieved, desired = np.random.default_rng(0).normal(size=(2, 20, 20))
    rewards, terminates = goal_outcomes(Nearness(rule), achieved, desired)
    assert rewards == pytest.approx(-np.abs(achieved - desired).sum(1)) and not terminates.any()


class Bits(gym.Env):
    """Flip 12 bits to match the goal (Andrychowicz et al., 2017). Random play seldom does."""

    action_space = spaces.Discrete(12)
    observation_space = spaces.Dict({name: spaces.MultiBinary(12) for name in ("achieved_goal", "desired_goal")})

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (achieved_goal == desired_goal).all(-1) - 1.0

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return (achieved_goal == desired_goal).all()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.bits, self.goal), self.steps = self.np_random.integers(2, size=(2, 12), dtype=np.int8), 0
        return {"achieved_goal": self.bits.copy(), "desired_goal": self.goal}, {}

    def step(self, action):
        self.bits[action], self.steps = 1 - self.bits[action], self.steps + 1
        won, obs = (self.bits == self.goal).all(), {"achieved_goal": self.bits.copy(), "desired_goal": self.goal}
        return obs, won - 1.0, won, self.steps == 12, {"is_success": won}


def test_it_learns_goals_of_many_bits(tmp_path):
    agent = icm.train(Bits, 20_000, 0, tmp_path, {"replay.ratio": 64})
    assert icm.evaluate(agent, 100, env=Bits).success_rate > 0.6


@pytest.mark.parametrize("settings", [{}, {"env.num_envs": 3, "env.frame_stack": 2, "policy.action_repeat": 3}])
def test_a_resume_is_exact(tmp_path, settings):
    icm.train(Yard, 6000, 0, tmp_path / "alone", QUICK | {"checkpoint": {"every_steps": 2000, "keep": 9}} | settings)
    killed = shutil.copytree(tmp_path / "alone", tmp_path / "killed")
    for checkpoint in sorted((killed / "checkpoints").iterdir())[1:]:
        shutil.rmtree(checkpoint)
    icm.resume(killed)
    assert outcome(killed) == outcome(tmp_path / "alone")


class Mute(gym.Env):
    observation_space, action_space = Ledge.observation_space, Ledge.action_space

    def reset(self, *, seed=None, options=None):
        return {"achieved_goal": 5, "desired_goal": 14}, {}

    def step(self, action):
        return self.reset()[0], 0.0, True, False, {}


class NeedsInfo(Yard):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return info["reward"]


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        (lambda: gym.wrappers.TransformReward(Yard(), lambda reward: reward - 1), {}, "does not give the rewards"),
        (Mute, {}, "has no compute_reward"),
        (NeedsInfo, {}, "when asked about another goal with KeyError"),
        (Yard, {"replay.ratio": 0, "exploration.hindsight": True}, "exploration.hindsight stays off"),
    ],
)
def test_where_it_cannot_work_the_run_says_so_and_goes_on(tmp_path, caplog, task, settings, message):
    assert icm.train(task, 3000, 0, tmp_path, QUICK | settings).step >= 3000
    assert message in caplog.text
