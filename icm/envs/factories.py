"""Telling apart the factories that have no import path, whose runs are all saved under one id."""

import inspect
import zlib
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from itertools import islice
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

_DEEPEST, _MOST_ITEMS, _MOST_VALUES = 8, 10_000, 100_000
_PLAIN = (str, bytes, int, float, complex, range, type(None), np.generic, PurePath, Enum)


def env_name(env: gym.Env) -> str:
    return getattr(getattr(env.unwrapped, "spec", None), "id", type(env.unwrapped).__name__)


def factory_checksum(factory: Any, into_classes: bool = False) -> str:
    """Of its code, and of the values that it reads. Neither its place in a file nor the process matters.

    A class is known by its name, or with `into_classes`, by its methods if it is of the factory's own module.
    """
    outline = _Outliner(factory, into_classes).of(factory, 0)
    return f"{zlib.crc32(outline.encode(errors='replace')):08x}"


def factory_modules(factory: Any) -> set[str]:
    """The modules of all that its checksum knows only by name."""
    outliner = _Outliner(factory, into_classes=True)
    outliner.of(factory, 0)
    return outliner.modules


class _Outliner:
    def __init__(self, factory: Any, into_classes: bool) -> None:
        self.modules: set[str] = set()
        self._into_classes = into_classes
        # Functions of other modules are known by their names, as importable factories are.
        self._home = getattr(getattr(factory, "func", factory), "__module__", None)
        self._values_left = _MOST_VALUES

    def of(self, value: Any, depth: int) -> str:
        self._values_left -= 1
        if isinstance(value, _PLAIN):
            return repr(value)
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return f"{value.shape}{zlib.crc32(value.tobytes())}"
        if isinstance(value, type) and self._into_classes and value.__module__ == self._home and depth < _DEEPEST:
            members = {name: item for name, item in vars(value).items() if isinstance(item, (FunctionType, *_PLAIN))}
            return self.of([members, value.__bases__], depth + 1)
        if isinstance(value, type | ModuleType) or self._is_imported(value):
            self.modules.add(value.__name__ if isinstance(value, ModuleType) else str(value.__module__))
            return value.__name__
        within_limits = depth < _DEEPEST and self._values_left > 0
        parts = [self.of(part, depth + 1) for part in islice(_parts(value), _MOST_ITEMS if within_limits else 0)]
        is_unordered = isinstance(value, Mapping | set | frozenset)
        return f"{type(value).__name__}({','.join(sorted(parts) if is_unordered else parts)})"

    def _is_imported(self, value: Any) -> bool:
        return isinstance(value, FunctionType) and value.__module__ != self._home and "<" not in value.__qualname__


def _parts(value: Any) -> Any:
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, list | tuple | set | frozenset):
        return value
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_consts
    if isinstance(value, FunctionType):
        read = []
        with suppress(ValueError):  # a variable of its closure is not set yet
            read = [*inspect.getclosurevars(value)[:2]]
        return value.__code__, value.__defaults__, value.__kwdefaults__, *read
    return getattr(value, "__dict__", {}).items()
