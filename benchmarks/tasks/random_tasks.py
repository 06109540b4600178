"""Small random tasks whose best return is known, and the exact score of any policy on them.

Each has a goal some way off, and some of: slips, pits, tolls, gambles, a small sure reward, a cost of time and a flag.
"""

import copy
from collections.abc import Callable
from statistics import fmean
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import icm

EPISODES_WITH_STATE = 2000


class RandomTask(gym.Env):
    """The task with this `number`. Its tables are over [state, action, outcome], and the start is state 0."""

    def __init__(self, number: int = 0, factor: float = 1.0) -> None:
        rng = np.random.default_rng([28, number])
        states, actions = int(rng.integers(12, 31)), int(rng.integers(2, 5))
        self.limit, self._has_flag = 2 * states, bool(rng.integers(2))
        self._goal, pit, sure, won, lost = range(states, states + 5)  # the outcomes that end an episode
        self.chances = np.zeros((states, actions, states + 5))
        self.rewards = np.zeros_like(self.chances)
        self._lay_out_moves(rng, slip=rng.choice([0, 0.1, 0.25]))

        def end_somewhere(furthest: int, outcomes: dict[int, tuple[float, float]]) -> None:
            """One action of one state now ends the episode. It is never the one that leads on."""
            state = int(rng.integers(furthest))
            action = (self._onward[state] + rng.integers(1, actions)) % actions
            self.chances[state, action] = self.rewards[state, action] = 0
            for outcome, (chance, reward) in outcomes.items():
                self.chances[state, action, outcome], self.rewards[state, action, outcome] = chance, reward

        self.rewards[:, :, self._goal] = 1
        for toll in rng.integers(1, states, rng.integers(4)):
            self.rewards[:, :, toll] = -rng.choice([0.1, 0.3, 2])
        for _ in range(rng.integers(4)):
            end_somewhere(states, {pit: (1, -rng.choice([0, 1, 5]))})
        for _ in range(rng.integers(3)):
            chance, prize = rng.uniform(0.1, 0.6), rng.uniform(1.5, 5)
            end_somewhere(states, {won: (chance, prize), lost: (1 - chance, -prize * rng.uniform(0.3, 1.5))})
        if rng.integers(2):
            end_somewhere(3, {sure: (1, rng.uniform(0.05, 0.3))})
        self.rewards -= rng.choice([0, 0, 0.1, 0.5]) / states  # the cost of time
        self.rewards *= factor * 10 ** rng.uniform(-2, 2)
        self._cumulative = self.chances.cumsum(2)
        self.observation_space, self.action_space = spaces.Discrete(states), spaces.Discrete(actions)

    def _lay_out_moves(self, rng: np.random.Generator, slip: float) -> None:
        """One action leads one to three states on, and the others up to three either way. A slip takes a random one."""
        states, actions, _ = self.chances.shape
        self._onward = rng.integers(actions, size=states)
        for state in range(states):
            jumps = rng.integers(-3, 3, actions)
            jumps[self._onward[state]] = rng.integers(1, 4)
            for action, target in enumerate((state + jumps).clip(0, self._goal)):
                self.chances[state, action, target] += 1 - slip
                self.chances[state, :, target] += slip / actions

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self._time = 0
        return 0, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        cumulative = self._cumulative[self._state, action]
        outcome = int(cumulative.searchsorted(self.np_random.random() * cumulative[-1], "right"))
        reward, ended = float(self.rewards[self._state, action, outcome]), outcome >= self._goal
        self._state = self._state if ended else outcome
        self._time += 1
        info = {"is_success": outcome == self._goal} if self._has_flag else {}
        return self._state, reward, ended, self._time >= self.limit, info

    def score(self, agent: icm.Agent) -> float:
        """By dynamic programming: 0 is random play, and 1 the best policy, even one that watches the clock.

        An agent that keeps a state has no table of actions. Its return is the mean of many episodes.
        """
        states = np.arange(self._goal)
        chosen, kept = agent.predict(states)
        own = self._expected_return(lambda values: values[states, chosen])
        if kept is not None:
            own = fmean(icm.evaluate(agent, EPISODES_WITH_STATE, env=lambda **_: copy.deepcopy(self)).returns)
        random = self._expected_return(lambda values: values.mean(1))
        best = self._expected_return(lambda values: values.max(1))
        return (own - random) / (best - random)

    def _expected_return(self, choose: Callable[[np.ndarray], np.ndarray]) -> float:
        values = np.zeros(self.chances.shape[2])
        for _ in range(self.limit):
            values[: self._goal] = choose((self.chances * (self.rewards + values)).sum(2))
        return float(values[0])
