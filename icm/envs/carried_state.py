"""Noticing state that outlasts an episode, such as a curriculum's level, without taking a step.

One seed should always give one start. So a used environment is reset with the seed that it had when it was fresh.
"""

import dis
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from icm.envs.faults import ENV_FAILURES
from icm.envs.simulators import same_observation
from icm.envs.spaces.observations import Packed
from icm.envs.wrapper_state import wrappers_of

REPEATS = 20  # an environment that ignores its seed seldom gives one start this often
_LIBRARIES = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))


class EpisodeStart(NamedTuple):
    obs: Packed
    numbers: dict[str, float]


def start_of(env: gym.Env, obs: Packed) -> EpisodeStart:
    """Just after a reset. A level may not show in the observation, but the user's own `reset` sets it."""
    numbers = {}
    for layer in (*wrappers_of(env), env.unwrapped):
        names = _set_by_own_reset(type(layer))
        for name, value in vars(layer).items():
            if name in names and isinstance(value, int | float | np.number) and np.isfinite(float(value)):
                numbers[f"{type(layer).__name__}.{name}"] = float(value)
    return EpisodeStart({name: part.copy() for name, part in obs.items()}, numbers)


def find_carried_state(fresh: EpisodeStart, start_again: Callable[[], EpisodeStart]) -> str | None:
    """The evidence, if the start has changed for good. What differs at every reset is chance, or a mere count."""
    with suppress(*ENV_FAILURES):  # the work is done, and this must not fail it
        used = start_again()
        changes = _changes(fresh, used)
        for _ in range(REPEATS):
            if not changes:
                return None
            again = start_again()
            if not same_observation(used.obs, again.obs):
                return None
            changes = {name: text for name, text in changes.items() if name not in _changes(used, again)}
        return "; ".join(changes.values()) or None
    return None


def _set_by_own_reset(kind: type) -> set[str]:
    resets = (getattr(vars(base).get("reset"), "__code__", None) for base in kind.__mro__)
    own = [code for code in resets if code and not code.co_filename.startswith(_LIBRARIES)]
    return {step.argval for code in own for step in dis.get_instructions(code) if step.opname == "STORE_ATTR"}


def _changes(before: EpisodeStart, after: EpisodeStart) -> dict[str, str]:
    changes = {}
    if not same_observation(before.obs, after.obs):
        changes["obs"] = "one seed gives another first observation"
    for name, value in after.numbers.items():
        if before.numbers.get(name, value) != value:
            changes[name] = f"{name} went from {before.numbers[name]:g} to {value:g}"
    return changes
