"""One environment or several behind the same few calls.

Only worker processes go through Gymnasium's vector API, which costs more than a step of a small environment.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from icm.config.settings import EnvSettings
from icm.envs.episodes import Episodes, Note
from icm.envs.faults import close_env
from icm.envs.making import EnvFactory, make_env
from icm.envs.observations import Packed
from icm.envs.spaces import Spaces
from icm.envs.workers import WorkerEnvs
from icm.errors import InputError

SAME_ENV_TWICE = "The factory returned the same environment twice. Build a new one in each call."


class ManyEnvs:
    """Several in this process, one after another."""

    def __init__(self, episodes: list[Episodes], spaces: Spaces) -> None:
        self._episodes = episodes
        parts = spaces.observations.parts
        self._obs = {name: np.zeros((len(episodes), *shape), dtype) for name, (shape, dtype) in parts.items()}

    def step(self, actions: np.ndarray) -> tuple[Packed, Any, Sequence[Note]]:
        parts, rewards, notes = self._obs, [], list[Note]()
        for index, (episodes, action) in enumerate(zip(self._episodes, actions, strict=False)):
            obs, reward, own_notes = episodes.step(action)
            for name in obs:
                parts[name][index] = obs[name]
            rewards.append(reward)
            notes += own_notes
        return parts, rewards, notes

    def call(self, method: str, *args: Any) -> list[Any]:
        """Call a method of each environment's `Episodes`."""
        return [getattr(episodes, method)(*args) for episodes in self._episodes]

    def close(self) -> None:
        for episodes in self._episodes:
            close_env(episodes.env)


class OneEnv(ManyEnvs):
    """The default. Its `step` is its environment's own, and so takes and gives rows without an env axis."""

    def __init__(self, episodes: list[Episodes], spaces: Spaces) -> None:
        super().__init__(episodes, spaces)
        self.step = episodes[0].step  # type: ignore[method-assign, assignment]


Envs = ManyEnvs | WorkerEnvs


def open_envs(first: gym.Env, spaces: Spaces, settings: EnvSettings, seeds: int, factory: EnvFactory | None) -> Envs:
    """`settings.num_envs` environments. `first` becomes one of them, or is closed."""

    def open_group(indices: range, given: gym.Env | None = None) -> list[Episodes]:
        episodes: list[Episodes] = []
        with contextlib.ExitStack() as unless_all_open:
            for index in indices:
                env = given if given is not None and not episodes else make_env(settings, factory)
                if episodes and episodes[0].holds(env):
                    raise InputError(SAME_ENV_TWICE)
                unless_all_open.callback(close_env, env)
                episodes.append(Episodes(env, spaces, settings, seeds, index))
            unless_all_open.pop_all()
        return episodes

    if settings.subprocesses:
        close_env(first)
        return WorkerEnvs(lambda indices: ManyEnvs(open_group(indices), spaces), spaces, settings)
    return (OneEnv if settings.num_envs == 1 else ManyEnvs)(open_group(range(settings.num_envs), first), spaces)
