"""One task, with a switch for each way that a run can fall short."""

import gymnasium as gym
import numpy as np

MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])


class Field(gym.Env):
    """From one corner of a square to the opposite one or, with `bays`, to one of three."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    action_space = gym.spaces.Discrete(4)

    def __init__(self, size=5, max_steps=30, bays=False, shows_goal=True, flags=True, berries=0.0, render_mode=None):
        self.size, self.max_steps, self.bays, self.render_mode = size, max_steps, bays, render_mode
        self.shows_goal, self.flags, self.berries = shows_goal, flags, berries
        self.observation_space = gym.spaces.Box(0, size, (4,))
        self.corners = [(size - 1, size - 1), (0, size - 1), (size - 1, 0)][: 3 if bays else 1]

    def shown(self):
        return np.array([*self.place, *(self.goal if self.shows_goal else (0, 0))], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps, self.goal = (0, 0), 0, self.corners[self.np_random.integers(len(self.corners))]
        return self.shown(), {}

    def step(self, action):
        self.place, self.steps = tuple((self.place + MOVES[action]).clip(0, self.size - 1)), self.steps + 1
        won, ended = self.place == self.goal, self.place in self.corners
        reward = won + self.berries * (self.place == (0, 1))
        return self.shown(), reward, ended, self.steps >= self.max_steps, {"is_success": won and self.flags}

    def render(self):
        picture = np.zeros((self.size, self.size, 3), np.uint8)
        picture[self.place] = 255
        return picture

    def own_method(self, obs):
        return 1 if self.place[0] < self.goal[0] else 3


class NearExit(Field):
    """An exit beside the start pays a little, and is no success."""

    def step(self, action):
        obs, reward, ended, is_cut, info = super().step(action)
        return (obs, 0.1, True, False, info) if self.place == (0, 5) else (obs, reward, ended, is_cut, info)


class DoneInTime(Field):
    """It ends by `terminated` when its time is up, as tasks did in the old Gym."""

    def step(self, action):
        obs, reward, ended, is_cut, info = super().step(action)
        return obs, reward, ended or is_cut, False, info


def wrapped_in_a_limit():
    return gym.wrappers.TimeLimit(Field(max_steps=1000), 6)


def to_the_goal(obs):
    return 1 if obs[0] < obs[2] else 3


def always_down(obs):
    return 1
