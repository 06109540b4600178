"""Tiny environments with what a robot's has: privileged state, a vector reward, reasons to end."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from tests.tiny_envs import Counter


class Rover(gym.Env):
    """Pushes a cart along a rail. Leaving it on the right is a `crash`, and on the left it falls `off the edge`."""

    def __init__(self, vector=False):
        self.observation_space = spaces.Dict(
            position=spaces.Box(-2, 2, (1,)),
            gear=spaces.Discrete(3),
            secret=spaces.Dict(velocity=spaces.Box(-9, 9, (1,)), surface=spaces.Discrete(2)),
        )
        self.action_space, self.vector = spaces.Box(-2, 4, (2,)), vector
        if vector:
            self.reward_space = spaces.Box(-np.inf, np.inf, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.velocity, self.t = 0.0, self.np_random.uniform(-0.3, 0.3), 0
        return self.observe(), {}

    def step(self, action):
        self.velocity += 0.02 * (action[0] - 1)
        self.position, self.t = self.position + self.velocity, self.t + 1
        reward = np.array([self.velocity, -float(action[1] ** 2)]) if self.vector else self.velocity
        info = {"speed": abs(self.velocity), "clock": {"t": self.t}}
        if over := abs(self.position) > 1:
            info["end_reason"] = "crash" if self.position > 0 else "off the edge"
        return self.observe(), reward, over, self.t == 9, info

    def observe(self):
        secret = {"velocity": np.float32([self.velocity]), "surface": self.t % 2}
        return {"position": np.float32([self.position]), "gear": self.t % 3, "secret": secret}


class Telling(Counter):
    """Episodes of 3 steps, which end for each of `reasons` in turn."""

    def __init__(self, reasons):
        super().__init__()
        self.reasons = reasons

    def step(self, action):
        *result, _ = super().step(action)
        reason = self.reasons[min(len(self.seeds), len(self.reasons)) - 1]
        return *result, {"end_reason": reason, "t": self.t, "parts": {"fuel": np.array([2.0])}, "word": "no"}


ROVER = "tests.rover:Rover"
GROUPS = {"policy.actor_keys": ["position", "gear"]}
ESTIMATOR = GROUPS | {"env.frame_stack": 3, "estimator": {"keys": ["secret.velocity"], "hidden": [16]}}
VECTOR = {"env.kwargs.vector": True, "env.reward_weights": [2, 0.5], "env.reward_names": ["progress", "effort"]}
