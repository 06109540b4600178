"""Noticing copies of an environment that step one world between them."""

import dis
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from icm.envs.registry import FAMILIES
from icm.envs.spaces.actions import ActionLayout
from icm.envs.wrapper_state import wrappers_of
from icm.errors import EnvError, InputError
from icm.system.seeding import global_generators_kept, seeded_globals

TRIAL_STEPS = 16
Call = Callable[..., Any]  # a method of one copy's `Episodes`, by its name and arguments
_TRUSTED = {"gymnasium", "numpy", "scipy", "torch", "icm", *(family.module.partition(".")[0] for family in FAMILIES)}
_TRUSTED |= sys.stdlib_module_names - {"socket"}
_UNCHANGING = (int, float, complex, str, bytes, tuple, frozenset, range, type(None), np.generic, gym.Space)


class CannotShare(InputError):
    """Two copies cannot live in one process."""


class OneWorld(CannotShare):
    def __init__(self, message: str = "its copies step one world between them", frames: str = "") -> None:
        super().__init__(message, frames)


def may_share(first: gym.Env, second: gym.Env) -> bool:
    """Whether their code shows any way to reach one another. Only then are steps spent on finding out."""
    layers = [[*wrappers_of(env), env.unwrapped] for env in (first, second)]
    for ours, theirs in zip(*layers, strict=False):
        classes = [kind for kind in type(ours).__mro__ if kind.__module__.partition(".")[0] not in _TRUSTED]
        common = [value for name, value in vars(ours).items() if vars(theirs).get(name) is value and name != "metadata"]
        if classes and any(map(_may_change, [*common, *(value for kind in classes for value in _reached_by(kind))])):
            return True
    return False


def _reached_by(kind: type) -> Iterator[Any]:
    """The class's own attributes, and the globals that its methods name."""
    for name, member in vars(kind).items():
        if not name.startswith(("__", "_abc")) and name != "metadata":
            yield member
        for function in (member.fget, member.fset) if isinstance(member, property) else (member,):
            if isinstance(function, FunctionType):
                yield from _named_in(function, kind)


def _named_in(function: FunctionType, owner: type) -> Iterator[Any]:
    for instruction in dis.get_instructions(function):
        if instruction.opname == "STORE_GLOBAL":
            yield function.__globals__
        elif instruction.opname in ("LOAD_GLOBAL", "LOAD_ATTR") and instruction.argval in (owner.__name__, "__class__"):
            yield vars(owner)
        elif instruction.opname == "LOAD_GLOBAL":
            yield function.__globals__.get(instruction.argval)
    yield from inspect.getclosurevars(function).nonlocals.values()


def _may_change(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0] not in _TRUSTED  # such as a physics engine with a default client
    return not (isinstance(value, _UNCHANGING) or callable(value) or hasattr(value, "__get__"))


class SharingTrial:
    """Plays one copy alone, and then again while another is stepped in between."""

    def __init__(self, first: Call, second: Call, actions: ActionLayout) -> None:
        self._first, self._second, self._actions = first, second, actions
        self.steps = 0

    def mixes(self) -> bool:
        """False too for a copy that does not repeat itself even when it is alone."""
        mixes = False
        with suppress(EnvError):  # training meets a fault of one copy alone again
            alone = self._trace(disturbed=False)
            mixes = self._differs_when_disturbed(alone) and self._trace(disturbed=False) == alone
        self._first("rewind")
        self._second("rewind")
        return mixes

    def _differs_when_disturbed(self, alone: list[Any]) -> bool:
        try:
            return self._trace(disturbed=True) != alone
        except EnvError:
            return True

    def _trace(self, disturbed: bool) -> list[Any]:
        ours, theirs = self._play(self._first, seed=0), self._play(self._second, seed=1)
        trace = []
        with seeded_globals(0):
            for seen in ours:
                trace.append(seen)
                if disturbed:
                    with global_generators_kept():  # drawing from the same generator mixes no worlds
                        next(theirs)
        return trace

    def _play(self, call: Call, seed: int) -> Iterator[Any]:
        rng = np.random.default_rng(seed)
        call("rewind")
        notes = [call("start")[1]]
        yield None
        for _ in range(TRIAL_STEPS):
            self.steps += 1
            obs, reward, notes = call("step", self._actions.random_row(rng, notes[0].allowed if notes else None))
            yield [part.tobytes() for part in obs.values()], np.asarray(reward).tolist()
