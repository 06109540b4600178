"""The runs in tests/saved_runs name some of these, so they must stay here and behave as they do."""

import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces

RAM = spaces.Box(0, 255, (128,), np.uint8)
TIMER, SOUND, ENEMY, JOYSTICK, X, LIVES, ROOM, BAT, FUSE = 0, 3, 9, 20, 42, 58, 70, 99, 110


class Lock(gym.Env):
    """`length` right choices of three in a row open it, and a wrong one jams it. Chance opens it once in 3**length."""

    def __init__(self, length=12, prize=1.0, flag=True, masked=False, seconds=0.0):
        self.observation_space, self.action_space = spaces.Discrete(length + 1), spaces.Discrete(3 + masked)
        self.code = np.random.default_rng(0).integers(3, size=length)
        self.prize, self.flag, self.seconds, self.steps, self.options = prize, flag, seconds, 0, {}
        self.info = {"action_mask": np.array([1, 1, 1, 0], np.int8)} if masked else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.steps:  # before that, each start is tried with one seed
            assert self.options.setdefault(seed, options) == options, "a route lost its start"
        self.place = (options or {}).get("place", 0)
        return self.place, self.info

    def step(self, action):
        assert action != 3, "a masked action was taken"
        self.steps += 1
        if self.seconds:
            time.sleep(self.seconds)
        right = bool(action == self.code[self.place])
        self.place += right
        opened = self.place == len(self.code)
        info = self.info | ({"is_success": opened} if self.flag else {})
        return self.place, self.prize * opened, opened or not right, False, info


class Ladder(Lock):
    """A wrong choice leads back to the start, until time runs out. For the first `easy_steps`, some starts are high."""

    def __init__(self, length=12, limit=40, easy_steps=0):
        super().__init__(length)
        self.limit, self.easy_steps = limit, easy_steps

    def reset(self, *, seed=None, options=None):
        self.place, self.time = (seed or 0) % 2, 0
        if self.place and self.steps < self.easy_steps:
            self.place = len(self.code) - 1
        return self.place, {}

    def step(self, action):
        self.steps, self.time = self.steps + 1, self.time + 1
        self.place = self.place + 1 if action == self.code[self.place] else 0
        opened = self.place == len(self.code)
        return self.place, float(opened), opened, self.time == self.limit, {"is_success": opened}


class Field(gym.Env):
    """A point on a plane, and beside it a clock, noise, and a screen that shows noise once the point is far right."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (5,)), spaces.Box(-1, 1, (2,))

    def __init__(self, reward=lambda env, action: 0.0):
        self.reward = reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.time = np.zeros(2), 0
        return self.show(), {}

    def step(self, action):
        self.position, self.time = self.position + action, self.time + 1
        return self.show(), self.reward(self, action), False, self.time == 40, {}

    def show(self):
        noise, screen = self.np_random.normal(size=2)
        return np.array([*self.position, self.time / 40, noise, screen * (self.position[0] > 15)], np.float32)


class Yard(gym.Env):
    """A wall splits it, but for a gap at the top."""

    action_space = spaces.Box(-1, 1, (2,))
    observation_space = spaces.Dict(
        {name: spaces.Box(0, 10, (2,)) for name in ("observation", "achieved_goal", "desired_goal")}
    )

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return bool(np.linalg.norm(achieved_goal - desired_goal) < 0.7)

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (np.linalg.norm(achieved_goal - desired_goal, axis=-1) < 0.7).astype(float)

    def seen(self):
        return {"observation": self.place, "achieved_goal": self.place, "desired_goal": self.goal}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform([[0, 0], [6, 0]], [[4, 10], [10, 10]]).astype(np.float32)
        self.steps = 0
        return self.seen(), {}

    def step(self, action):
        wanted = (self.place + 0.5 * action).clip(0, 10)
        self.place, self.steps = self.place if 4 < wanted[0] < 6 and wanted[1] < 7 else wanted, self.steps + 1
        won = Yard.compute_terminated(self, self.place, self.goal, {})
        return self.seen(), float(won), won, self.steps == 100, {"is_success": won}


class Arcade(gym.Env):
    """A corridor, beside much that is busy. A life goes every 30 steps. The room, the bat and the fuse stand still."""

    observation_space, action_space = RAM, spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.x = 0, 100
        return self.ram(0), {}

    def step(self, action):
        self.time, self.x = self.time + 1, self.x + 2 * int(action) - 1
        return self.ram(action), 300.0 * (self.x == 125 and action), False, self.time == 100, {}

    def ram(self, action):
        ram = np.full(128, 7, np.uint8)
        busy = self.time, self.np_random.integers(256), abs(self.time % 60 - 30), 64 * action
        ram[[TIMER, SOUND, ENEMY, JOYSTICK, X]] = *busy, self.x
        ram[LIVES] = 5 - self.time // 30
        return ram
