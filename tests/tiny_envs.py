"""Environments small enough that their true values, and their faults, are known."""

import atexit
import os
import signal
import sys

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces


class Counter(gym.Env):
    """Observes [offset + steps taken] in one array that it changes in place. Every step pays `reward`."""

    def __init__(self, length=3, ending="terminated", reward=1.0, offset=0.0, start=0.0):
        self.observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)
        self.action_space = spaces.Discrete(2)
        self.length, self.ending, self.reward, self.offset, self.start = length, ending, reward, offset, start
        self.obs = np.zeros(1, np.float32)
        self.seeds, self.total = [], 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seeds.append(seed)
        self.t = 0
        self.obs[0] = self.offset + (self.start if self.total else 0)
        return self.obs, {}

    def step(self, action):
        self.t += 1
        self.total += 1
        self.obs[0] = self.offset + self.t
        over = self.t == self.length
        return self.obs, self.reward, over and self.ending != "truncated", over and self.ending != "terminated", {}


class Faulty(Counter):
    """Goes wrong at its `at`-th step."""

    def __init__(self, fault, at=100):
        super().__init__(length=7)
        self.fault, self.at = fault, at

    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        if self.total == self.at:
            if self.fault == "raise":
                self.look_up_the_map()
            if self.fault == "exit":
                sys.exit()
            if self.fault == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            obs = np.array([np.nan], np.float32) if self.fault == "nan obs" else obs
            reward = np.inf if self.fault == "inf reward" else reward
        return obs, reward, terminated, truncated, info

    def look_up_the_map(self):
        raise KeyError("no such room")


class Remote(Counter):
    """Its server wants a token."""

    def __init__(self, token, url=None):
        if token != "t0ken":
            raise ValueError("the token was refused")
        super().__init__()


class Cue(gym.Env):
    """One step: see one of two observations, and earn 1 for the action that goes with it."""

    def __init__(self, observation_space, observations, action_space=None, is_right=None):
        self.observation_space, self.observations = observation_space, observations
        self.action_space = action_space or spaces.Discrete(2)
        self.is_right = is_right or (lambda cue, action: action == cue)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        return self.observations[self.cue], {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.observations[self.cue], float(self.is_right(self.cue, action)), True, False, {}


class Recall(gym.Env):
    """The cue shows at the first step only, and is asked for at the last. Guessing earns 0.5."""

    def __init__(self, length=5):
        self.observation_space, self.action_space, self.length = spaces.Discrete(4), spaces.Discrete(2), length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.t = int(self.np_random.integers(2)), 0
        return self.cue, {}

    def step(self, action):
        self.t += 1
        over = self.t == self.length
        return 3 if self.t == self.length - 1 else 2, float(over and action == self.cue), over, False, {}


class Masked(gym.Env):
    """Two of five actions are allowed at each step, and the observation does not say which."""

    def __init__(self):
        self.observation_space, self.action_space = spaces.Box(0, 1, (3,)), spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self._next()

    def step(self, action):
        assert self.mask[action], "a masked action was taken"
        self.t += 1
        obs, info = self._next()
        return obs, float(action), self.t == 6, False, info

    def _next(self):
        self.mask = self.np_random.permutation(np.array([1, 1, 0, 0, 0], np.int8))
        return self.np_random.random(3, np.float32), {"action_mask": self.mask}


class Sampled(gym.Env):
    """Random observations from any space. It checks every action."""

    def __init__(self, observation_space, action_space, length=5):
        self.observation_space, self.action_space, self.length = observation_space, action_space, length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.t += 1
        return self.observation_space.sample(), self.np_random.random(), False, self.t == self.length, {}


class Unseeded(Counter):
    def __init__(self):
        super().__init__(offset=np.random.rand())

    def step(self, action):
        _, *rest = super().step(action)
        return np.frombuffer(os.urandom(1), np.uint8) + np.random.rand(1) + torch.rand(1).item(), *rest


class UnseededLayout(Counter):
    def __init__(self):
        super().__init__(offset=np.random.default_rng().random())


class Chatty(Counter):
    def __init__(self):
        super().__init__()
        atexit.register(print, "at exit")

    def step(self, action):
        print("from Python")
        os.write(1, b"from C\n")
        return super().step(action)


class OutOfBounds(Counter):
    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Box(0, 2, (1,))


class FarFromZero(Counter):
    def __init__(self):
        super().__init__(offset=1.7e9)
        self.observation_space, self.obs = spaces.Box(-np.inf, np.inf, (1,), np.float64), np.zeros(1)


class OldReset(Counter):
    def reset(self):
        return self.obs


class OldStep(Counter):
    def step(self, action):
        return self.obs, 0.0, False, {}


class Huge(Sampled):
    def __init__(self):
        super().__init__(spaces.Box(0, 255, (512, 512, 3), np.uint8), spaces.Discrete(2))


class AddBonus(gym.RewardWrapper):
    def __init__(self, env, amount):
        super().__init__(env)
        self.amount = amount

    def reward(self, reward):
        return reward + self.amount


class DropoutEncoder(torch.nn.Module):
    def __init__(self, observation_space, size):
        super().__init__()
        inputs = spaces.flatdim(observation_space)
        self.layers = torch.nn.Sequential(torch.nn.Linear(inputs, size), torch.nn.Dropout(0.1), torch.nn.Tanh())

    def forward(self, obs):
        parts = obs.values() if isinstance(obs, dict) else [obs]
        return self.layers(torch.cat([part.reshape(part.shape[0], -1) for part in parts], dim=1))


class DistanceBonus(torch.nn.Module):
    """A user's own bonus: how far the next observation lies from a learned centre."""

    def __init__(self, observation_space, action_size, power=2):
        super().__init__()
        self.centre, self.power = torch.nn.Parameter(torch.zeros(spaces.flatdim(observation_space))), power

    def score(self, obs, next_obs, action):
        parts = next_obs.values() if isinstance(next_obs, dict) else [next_obs]
        flat = torch.cat([part.reshape(len(part), -1) for part in parts], dim=1)
        return (flat - self.centre).abs().pow(self.power).sum(1)

    def loss(self, obs, next_obs, action):
        return self.score(obs, next_obs, action).mean()
