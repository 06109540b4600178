"""The curious policy returns to levels that have seldom been won."""

from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import icm
from icm.assembly.parts import Additions
from icm.envs.stepping.routes import Route
from icm.experience.best import BestEpisodes
from icm.experience.store import REPLAYED, StoredEpisode
from tests.experience.lines import new_store
from tests.support import outcome, summary, trainer_for
from tests.tiny_envs import Counter as Counting


class Levels(gym.Env):
    """Six digits of a code are shown in turn, beside the level's number. Each must be repeated. It counts its steps."""

    observation_space, action_space = spaces.MultiDiscrete([7, 3, 50, 50, 50]), spaces.Discrete(3)
    steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.code, self.number, self.place = self.np_random.integers(3, size=7), self.np_random.integers(50, size=3), 0
        return self.show(), {}

    def step(self, action):
        self.steps += 1
        is_right = bool(action == self.code[self.place])
        self.place += is_right
        won = self.place == 6
        return self.show(), float(won), won or not is_right, False, {"is_success": won}

    def show(self):
        return np.array([self.place, self.code[self.place], *self.number])


class Casino(Levels):
    """A sure 1, or 5 in one level of ten. The seed decides which, and nothing shows it."""

    def step(self, action):
        return self.show(), 1.0 if action else 5.0 * (self.np_random.random() < 0.1), True, False, {}


class EveryOther:
    """After a whole episode, it has the next begin two steps in."""

    def take_turn(self, finished, course):
        return None if finished.practised else Route(finished.seed, np.zeros((2, 1), np.float32))

    def keep(self, trace):
        raise AssertionError("the approach belongs to the rollout")


@pytest.mark.parametrize("steps", [5, 7, 16])
def test_practice_is_counted_and_traced_but_is_no_episode_of_the_logs(steps):
    with trainer_for(lambda: Counting(length=5), {"rollout.num_steps": steps}, Additions(EveryOther())) as trainer:
        traces, lengths, taken = [], [], 0
        while len(lengths) < 4:
            rollout = trainer.collect()
            traces += rollout.traces(0, *trainer.envs.call_one(0, "position"))
            lengths += [one.length for one, _ in trainer.collector.finished_episodes(rollout, 0)]
            taken += rollout.env_steps
            traces[:] = [one._replace(obs={"vector": one.obs["vector"].copy()}) for one in traces]
            trainer.storage.after_update()
    seen = [(count, one.replayed) for one in traces for count in one.obs["vector"][:-1, 0].tolist()]
    assert seen == [(step % 5, step % 10 >= 5) for step in range(taken)]
    assert all(one.earlier_steps == one.obs["vector"][0, 0] for one in traces)
    assert lengths == [5] * 4 and 35 <= taken < 35 + 2 * steps


def test_a_level_is_drawn_the_less_the_more_often_it_was_won():
    best = BestEpisodes(new_store(), "return", 100)
    for seed, score in [(1, 0), (2, 1), (3, 1), (3, 1), (3, 1)]:
        best.add(StoredEpisode(seed, np.arange(4), score, None))
    rng = np.random.default_rng(0)
    routes = [best.route_to_practise(rng) for _ in range(2000)]
    assert Counter(route.seed for route in routes) == pytest.approx({2: 1500, 3: 500}, abs=100)
    assert np.bincount([len(route.actions) for route in routes]) == pytest.approx([1250, 250, 250, 250], abs=100)


def test_a_run_practises_counts_every_step_and_resumes_exactly(tmp_path):
    settings, env = {"rollout.num_steps": 256, "env.cost": "cheap", "policy.memory": "none"}, Levels()
    agent = icm.train(lambda: env, 12_000, 0, tmp_path / "whole", settings)
    assert summary(tmp_path / "whole")["other_steps"]["approaches"] > 0 and env.steps == agent.step
    icm.train(lambda: Levels(), 12_000, 0, tmp_path / "parts", settings, callback=lambda update: update.step < 4000)
    icm.resume(tmp_path / "parts", env=lambda: Levels())
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")


def test_lucky_levels_reach_neither_the_critic_nor_the_agent():
    with trainer_for(Casino, {"rollout.num_steps": 512, "total_steps": 15_000, "env.cost": "cheap"}) as trainer:
        while not trainer.finished:
            trainer.update()
        store, agent = trainer.experience, trainer.agent()
    rows = np.arange(store.end)
    gambles, is_practice = store.steps.take("action", rows)[:, 0] == 0, store.steps.take("kind", rows) == REPLAYED
    assert store.steps.take("reward", rows)[gambles & is_practice].mean() > 2
    learned = store.draw_steps(20_000, np.random.default_rng(0))
    assert store.steps.take("reward", learned)[gambles[learned]].mean() < 1
    assert np.mean([agent.act(Casino().reset(seed=seed)[0]) != 0 for seed in range(100)]) > 0.8
