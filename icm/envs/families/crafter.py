"""Crafter, which speaks old Gym's API, as a Gymnasium environment."""

from typing import Any

import crafter
import gymnasium as gym
import numpy as np


class _Repeatable(crafter.Env):
    def _balance_chunk(self, chunk: Any, objects: Any) -> None:
        """Crafter picks the creature to remove from a set, whose order is that of their addresses in memory."""
        super()._balance_chunk(chunk, sorted(objects, key=lambda thing: tuple(thing.pos)))


class Crafter(gym.Env):
    """`kwargs` are `crafter.Env`'s. Death is a termination, and reaching `length` steps a truncation."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, **kwargs: Any) -> None:
        self.game = _Repeatable(**kwargs)
        self.render_mode = render_mode
        self.observation_space = gym.spaces.Box(0, 255, self.game.observation_space.shape, np.uint8)
        self.action_space = gym.spaces.Discrete(self.game.action_space.n)
        self._obs: Any = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        # The world follows from these two.
        self.game._seed = int(self.np_random.integers(2**31 - 1))
        self.game._episode = 0
        self._obs = self.game.reset()
        return self._obs, {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        self._obs, reward, done, info = self.game.step(action)
        dead = info["discount"] == 0
        return self._obs, float(reward), dead, bool(done) and not dead, info

    def render(self) -> Any:
        return self._obs if self.render_mode else None  # drawing again at night would use the world's generator


def register_envs() -> None:
    for name, reward in (("CrafterReward-v1", True), ("CrafterNoReward-v1", False)):
        gym.register(name, f"{__name__}:Crafter", kwargs={"reward": reward})
