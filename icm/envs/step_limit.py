"""`env.max_episode_steps` counts the agent's steps, though a wrapper may take several of the task's for each."""

import inspect
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs

from icm.config.settings import EnvSettings
from icm.envs.wrapper_state import wrappers_of

_FAR_FROM_THE_LIMIT = -(10**12)
_WORDS_OF_TIME = ("step", "time", "limit", "horizon", "episode")


class AgentStepLimit(gym.Wrapper, RecordConstructorArgs):
    """Sets the clock of the innermost TimeLimit. That stays beneath the wrappers, so each of them sees the ending."""

    def __init__(self, env: gym.Env, limit: int) -> None:
        RecordConstructorArgs.__init__(self, limit=limit)
        super().__init__(env)
        self._limit = limit
        clocks = [one for one in wrappers_of(env) if getattr(one, "_max_episode_steps", 0) == limit]
        self._clock: Any = clocks[-1] if clocks else SimpleNamespace()  # a wrapper may hide what lies beneath it
        self._steps, self._repeats = 0, 1

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        self._steps = 0
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        self._steps += 1
        is_last = self._steps >= self._limit
        self._clock._elapsed_steps = before = self._limit - self._repeats if is_last else _FAR_FROM_THE_LIMIT
        obs, reward, terminated, truncated, info = self.env.step(action)
        if not (terminated or truncated):
            self._repeats = max(1, self._clock._elapsed_steps - before)
        return obs, reward, terminated, truncated or is_last, info


def limit_setting(env: gym.Env, limit: int, settings: EnvSettings) -> str | None:
    """The setting that would move a time limit of so many steps, if one can be told."""
    registered = gym.registry[settings.id].max_episode_steps if settings.id in gym.registry else None
    clocks = sum(getattr(one, "_max_episode_steps", 0) == limit for one in wrappers_of(env))
    if clocks == 1 and limit == (settings.max_episode_steps or registered):  # the task's own code put any other
        return "env.max_episode_steps"
    task = env.unwrapped
    for name, parameter in inspect.signature(type(task)).parameters.items():
        value = vars(task).get(name, parameter.default)
        if type(value) is int and value == limit and any(word in name for word in _WORDS_OF_TIME):
            return f"env.kwargs.{name}"
    return None
