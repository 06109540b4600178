"""The code that settings would run, beyond our own, registered environments and Gymnasium's harmless wrappers."""

import importlib
import importlib.util
import re
from typing import Any, NamedTuple

import gymnasium as gym

from icm.config import Settings
from icm.config.secret_values import hidden
from icm.envs.making import UNNAMED_FACTORY
from icm.envs.registry import FAMILIES
from icm.system.imports import split_import_path

_WRITING_WRAPPERS = ("RecordVideo",)
_BATCHED_ATARI = "ale_py.vector_env:AtariVectorEnv"  # what the ALE ids register as their vector entry point
_OUR_MODULES = re.compile(r"icm\.envs(\.wrappers|(\.tasks)?\.(deepsea|icy_grid|my_way_home|open_lake))?")
# Registered environments take such arguments to start a program, import a module or write files.
_PLACE_NAME = re.compile(r"(path|file|dir|directory|folder|args|entry_point|env_id)s?$", re.IGNORECASE)
_PLACE_TEXT = re.compile(r"[/\\]|\w:[A-Za-z_]")


class Call(NamedTuple):
    key: str  # the setting that names it
    name: str
    kwargs: dict[str, Any]

    def __str__(self) -> str:
        """Escaped, since someone else's text could otherwise redraw the terminal."""
        arguments = ", ".join(f"{name}={value!r}" for name, value in hidden(self.kwargs).items())
        return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in f"{self.name}({arguments})")


def named_code(settings: Settings) -> list[Call]:
    """It imports nothing that the settings name."""
    env, encoder, adapt = settings.env, settings.policy.encoder, settings.adapt
    calls = [Call("env.wrappers", one.id, one.kwargs) for one in env.wrappers if not _is_harmless_wrapper(one.id)]
    if not _is_harmless_task(env.id, env.kwargs):
        calls.insert(0, Call("env.id", env.id, env.kwargs))
    if encoder:
        calls.append(Call("policy.encoder", encoder.id, encoder.kwargs))
    if settings.curiosity.own_class:
        calls.append(Call("curiosity.kind", settings.curiosity.own_class, settings.curiosity.kwargs))
    if adapt.model and not adapt.learned and not _is_harmless_task(adapt.model, adapt.model_kwargs):
        calls.append(Call("adapt.model", adapt.model, adapt.model_kwargs))
    return calls


def _is_harmless_task(env_id: str, kwargs: dict[str, Any]) -> bool:
    if env_id == UNNAMED_FACTORY:
        return True
    if _names_a_place(kwargs):
        return False
    module, colon, name = env_id.rpartition(":")
    if not colon or env_id == _BATCHED_ATARI or _is_ours(module, name):
        return True
    is_an_id = bool(re.search(r"-v\d+$", name))  # and so no attribute of the module
    return is_an_id and (bool(_OUR_MODULES.fullmatch(module)) or _is_installed_family(module))


def _is_installed_family(module: str) -> bool:
    is_known = any(module == family.module for family in FAMILIES)
    return is_known and importlib.util.find_spec(module.partition(".")[0]) is not None


def _names_a_place(value: Any, name: str = "") -> bool:
    if isinstance(value, dict):
        return any(_names_a_place(item, str(key)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return any(_names_a_place(item, name) for item in value)
    return isinstance(value, str) and bool(_PLACE_NAME.search(name) or _PLACE_TEXT.search(value))


def _is_harmless_wrapper(path: str) -> bool:
    module, name = split_import_path(path)
    if name not in gym.wrappers.__all__ or name in _WRITING_WRAPPERS:
        return _is_ours(module, name)
    home = getattr(vars(gym.wrappers).get(name), "__module__", None)
    return path == name or module in ("gymnasium.wrappers", home)


def _is_ours(module: str, name: str) -> bool:
    """A built-in task or wrapper. Our other functions, and whatever these modules import, can do harm."""
    if not _OUR_MODULES.fullmatch(module) or name.startswith("_"):
        return False
    home = getattr(vars(importlib.import_module(module)).get(name), "__module__", "")
    return bool(_OUR_MODULES.fullmatch(home))
