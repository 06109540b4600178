"""What wrappers carry from one episode to the next. Gymnasium's running statistics are saved; the rest is noticed."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

Statistics = list[dict[str, Any]]  # one entry for each known wrapper, outermost first
WATCHED_EPISODES = 3
_LEAVING_OBSERVATIONS = (gym.RewardWrapper, gym.ActionWrapper, NormalizeReward)
_HARMLESS_MODULES = ("gymnasium.", "icm.", "stable_baselines3.common.monitor")


def wrappers_of(env: gym.Env) -> Iterator[gym.Wrapper]:
    """Outermost first."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


class RunningWrappers:
    """An environment's NormalizeObservation and NormalizeReward."""

    def __init__(self, env: gym.Env) -> None:
        self._found: list[tuple[Any, str]] = []
        self._seen_as_is: gym.Wrapper | None = None  # the one whose observations reach the agent unchanged
        unchanged = True
        for wrapper in wrappers_of(env):
            if isinstance(wrapper, NormalizeObservation):
                self._found.append((wrapper, "obs_rms"))
                self._seen_as_is = wrapper if unchanged else self._seen_as_is
            elif isinstance(wrapper, NormalizeReward):
                self._found.append((wrapper, "return_rms"))
            unchanged &= _leaves_observations(wrapper)

    def statistics(self) -> Statistics:
        saved = []
        for wrapper, name in self._found:
            moments = getattr(wrapper, name)
            entry = {"name": name, "mean": np.array(moments.mean), "var": np.array(moments.var), "count": moments.count}
            if name == "return_rms":
                entry["discounted_reward"] = np.array(wrapper.discounted_reward)
            else:
                entry |= {"epsilon": wrapper.epsilon, "outermost": wrapper is self._seen_as_is}
            saved.append(entry)
        return saved

    def load(self, statistics: Statistics, freeze: bool = False) -> None:
        """A wrapper that has no entry of its kind is left as it is."""
        left = list(statistics)
        for wrapper, name in self._found:
            place = next((place for place, entry in enumerate(left) if entry["name"] == name), None)
            if place is None:
                continue
            entry, moments = left.pop(place), getattr(wrapper, name)
            moments.mean, moments.var, moments.count = entry["mean"].copy(), entry["var"].copy(), entry["count"]
            if name == "return_rms":
                wrapper.discounted_reward = entry["discounted_reward"].copy()
            if freeze:
                wrapper.update_running_mean = False


def _leaves_observations(wrapper: gym.Wrapper) -> bool:
    plain_modules = (
        "gymnasium.wrappers.common",
        "stable_baselines3.common.monitor",
        "icm.envs.rewards",
        "icm.envs.own_reward",
    )
    is_limit = isinstance(wrapper, gym.wrappers.TimeLimit) or type(wrapper).__name__ == "AgentStepLimit"
    return is_limit or isinstance(wrapper, _LEAVING_OBSERVATIONS) or type(wrapper).__module__ in plain_modules


class CarriedStateWatch:
    """Finds a number in another wrapper that moves during the first few episodes, and that no reset puts back."""

    def __init__(self, env: gym.Env) -> None:
        self._wrappers = [one for one in wrappers_of(env) if not type(one).__module__.startswith(_HARMLESS_MODULES)]
        self._episodes_left = WATCHED_EPISODES if self._wrappers else 0
        self._at_start: dict[str, np.ndarray] = {}
        self._at_end: dict[str, np.ndarray] = {}
        self._carried: Counter[str] = Counter()

    def note_end(self) -> None:
        if self._episodes_left:
            self._at_end = self._numbers()

    def note_start(self) -> None:
        if not self._episodes_left:
            return
        now = self._numbers()
        for name, ended in self._at_end.items():
            began = self._at_start.get(name)
            comparable = began is not None and name in now and began.shape == ended.shape == now[name].shape
            if comparable and np.abs(now[name] - ended).sum() < 0.5 * np.abs(ended - began).sum():
                self._carried[name] += 1
        self._episodes_left -= bool(self._at_end)
        self._at_start, self._at_end = now, {}

    def evidence(self) -> str | None:
        carried = [name for name, count in self._carried.items() if count == WATCHED_EPISODES]
        return f"no reset puts {carried[0]} back" if carried else None

    def _numbers(self) -> dict[str, np.ndarray]:
        found = {}
        for wrapper in self._wrappers:
            for name, value in vars(wrapper).items():
                inner = {} if isinstance(value, gym.Env | gym.Space) else getattr(value, "__dict__", {})
                for path, item in [(name, value), *((f"{name}.{key}", item) for key, item in inner.items())]:
                    if isinstance(item, int | float | np.number | np.ndarray) and np.asarray(item).dtype.kind in "iuf":
                        found[f"{type(wrapper).__name__}.{path}"] = np.array(item, np.float64)
        return found
