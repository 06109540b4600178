"""The defaults earn the task's own reward. Scores are exact, or of tasks with one right answer."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import icm
from benchmarks.tasks import reward_cases
from benchmarks.tasks.random_tasks import RandomTask
from icm.config import load_settings
from icm.runs.learner import open_learner
from tests.support import rows, summary, trainer_for


def exact_score(number, factor):
    env = {"id": "benchmarks.tasks.random_tasks:RandomTask", "kwargs": {"number": number, "factor": factor}}
    with open_learner(load_settings(values={"env": env, "total_steps": 20_000})) as learner:
        learner.start()
        while not learner.finished:
            learner.update()
    return RandomTask(number, factor).score(learner.agent())


def test_random_tasks_are_played_near_their_best_in_any_unit():
    """By medians, since a few tasks in a hundred are missed, and rounding decides which."""
    scores = np.array([[exact_score(number, factor) for factor in (1, 1000)] for number in range(2000, 2005)])
    assert (np.median(scores, axis=0) > 0.9).all()
    assert np.median(abs(scores[:, 0] - scores[:, 1])) < 0.05


def test_the_exact_score_agrees_with_play():
    task = RandomTask(2000)

    def mean_return(act):
        total = 0.0
        for seed in range(1500):
            state, ended = task.reset(seed=seed)[0], False
            while not ended:
                state, reward, *flags, _ = task.step(act(state))
                total, ended = total + reward, any(flags)
        return total / 1500

    onward = task._expected_return(lambda values: values[np.arange(len(values)), task._onward])
    assert mean_return(task._onward.__getitem__) == pytest.approx(onward, rel=0.1)


def test_a_sure_reward_is_preferred_to_a_losing_gamble(tmp_path):
    assert icm.train(reward_cases.Gamble, 10_000, 0, tmp_path).act(6) == 0
    assert not summary(tmp_path)["success_and_return_disagree"]


@pytest.mark.parametrize(("objective", "action"), [("return", 0), ("success", 1)])
def test_where_success_and_the_return_disagree_the_objective_decides(tmp_path, caplog, objective, action):
    assert icm.train(reward_cases.Reckless, 14_000, 0, tmp_path, {"objective": objective}).act(6) == action
    assert objective == "success" or "Success and the return disagree" in caplog.text


class Marathon(gym.Env):
    """Episodes of 10,500 steps. Action 1 pays, and only in the last 400 of them."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return int(self.time >= 10_100), float(action * (self.time > 10_100)), self.time == 10_500, False, {}


def test_long_episodes_are_learned_from_and_judged(tmp_path):
    quick = {"replay.ratio": 2, "ppo.epochs": 1, "policy.hidden": [8], "exploration.returning": False}
    agent = icm.train(Marathon, 160_000, 0, tmp_path, quick | {"rollout.num_steps": 4096})
    assert agent.act(1) == 1 and summary(tmp_path)["agent"]["mean_return"] == 400
    assert {row["length"] for row in rows(tmp_path / "episodes.csv")} == {"10500"}


def test_a_policy_that_never_ends_its_episode_does_not_take_the_whole_run():
    class Cliff(Marathon):
        """Action 0 ends it now and then, at a cost. There is no time limit."""

        def step(self, action):
            self.time += 1
            falls = action == 0 and self.time % 5 == 0
            return 0, -float(falls), falls, False, {}

    with trainer_for(
        Cliff, {"rollout.num_steps": 512, "ppo.lr": 0, "total_steps": 20_000, "policy.memory": "none"}
    ) as trainer:
        while not trainer.finished:
            update = trainer.update()
    assert update.metrics["share/curious"] >= 0.2 and trainer.agent().act(0) == 1
