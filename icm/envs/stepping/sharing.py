"""Noticing copies of an environment that step one world between them."""

import dis
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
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
        if _is_trusted(type(ours).__module__):
            continue
        held = {name: value for name, value in vars(ours).items() if name not in ("metadata", "env")}
        common = [value for name, value in held.items() if vars(theirs).get(name) is value]
        if any(map(_may_change, _reached_from([type(ours), *common, *map(type, held.values())]))):
            return True
    return False


def _is_trusted(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _TRUSTED


def _reached_from(values: list[Any]) -> Iterator[Any]:
    """The values, and all that the classes and functions among them lead to."""
    seen = {}
    while values:
        value = values.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        yield value
        if isinstance(value, staticmethod | classmethod):
            values.append(value.__func__)
        elif isinstance(value, FunctionType) and not _is_trusted(value.__module__):
            values += _named_in(value)
        elif isinstance(value, type) and not _is_trusted(value.__module__) and not issubclass(value, Enum | tuple):
            values += [*value.__bases__, *_members_of(value)]


def _members_of(kind: type) -> Iterator[Any]:
    for name, member in vars(kind).items():
        if isinstance(member, property):
            yield from (member.fget, member.fset)
        elif isinstance(member, FunctionType) or not (name.startswith(("__", "_abc")) or name == "metadata"):
            yield member


def _named_in(function: FunctionType) -> Iterator[Any]:
    """Its globals and its closure, and the namespace of any module or class that it may write to."""
    own_class = ("__class__", "cls", *function.__qualname__.split(".")[-2:-1])
    for instruction in dis.get_instructions(function):
        if instruction.opname == "STORE_GLOBAL":
            yield function.__globals__
        elif instruction.opname in ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_FAST") and instruction.argval in own_class:
            yield function.__globals__  # stands for the class, which a function does not know
        elif instruction.opname == "LOAD_GLOBAL":
            yield function.__globals__.get(instruction.argval)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is still empty
            yield cell.cell_contents


def _may_change(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return not _is_trusted(value.__name__)  # such as a physics engine with a default client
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
