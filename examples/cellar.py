"""The tutorial's environment: a key lies at one end of a cellar, and the way out at the other."""

import gymnasium as gym
import numpy as np

MAP = """
###################
#K....#.....#.....#
#.....#.....#.....#
#.....#..S........#
#.....#.....#.....#
#...........#....E#
###################
"""
ROWS = MAP.split()[::-1]  # y counts upwards
MOVES = [(0, 1), (1, 0), (0, -1), (-1, 0)]


class Cellar(gym.Env):
    """Only leaving with the key pays, and there are 60 steps to do it in."""

    def __init__(self):
        self.observation_space = gym.spaces.Box(0, 19, (3,), np.float32)  # x, y, and whether it has the key
        self.action_space = gym.spaces.Discrete(len(MOVES))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.y, self.has_key, self.steps = 9, 3, False, 0
        return self.observe(), {}

    def step(self, action):
        dx, dy = MOVES[action]
        if ROWS[self.y + dy][self.x + dx] != "#":
            self.x, self.y = self.x + dx, self.y + dy
        self.steps += 1
        self.has_key |= ROWS[self.y][self.x] == "K"
        escaped = self.has_key and ROWS[self.y][self.x] == "E"
        return self.observe(), float(escaped), escaped, self.steps == 60, {"is_success": escaped}

    def observe(self):
        return np.array([self.x, self.y, self.has_key], np.float32)
