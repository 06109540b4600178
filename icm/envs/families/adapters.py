"""Wrappers that make a family's tasks behave like any other, however the task was named or built.

An adapter that changes what `step` returns goes beneath the user's own wrappers, which then have the last word.
"""

import sys
from collections.abc import Callable

import gymnasium as gym

from icm.envs.families.doom import TidyDoom, is_doom
from icm.envs.families.minatar import TidyMinAtar
from icm.envs.families.minihack import MiniHackView, TidyMiniHack
from icm.envs.families.panda import TidyPanda
from icm.envs.wrapper_state import wrappers_of

_ADAPTERS = (TidyDoom, TidyMinAtar, TidyMiniHack, TidyPanda)
_ADDED_BY_MAKE = ("PassiveEnvChecker", "OrderEnforcing", "TimeLimit", "HumanRendering", "RenderCollection")


def adapted(env: gym.Env, is_wanted: bool) -> gym.Env:
    """Doom's is not a matter of choice: without it, time-outs count as endings and games outlive the run."""
    if any(isinstance(wrapper, _ADAPTERS) for wrapper in wrappers_of(env)):
        return env
    if is_doom(env):
        return _beneath_own_wrappers(env, TidyDoom)
    if not is_wanted:
        return env
    if _is_of(env, "minihack.base", "MiniHack"):
        return MiniHackView(_beneath_own_wrappers(env, TidyMiniHack), keeps_other_keys=bool(_own_wrappers(env)))
    if _is_of(env, "minatar.gym", "BaseEnv"):
        return TidyMinAtar(env)
    if _is_of(env, "panda_gym.envs.core", "RobotTaskEnv"):
        return TidyPanda(env)  # outside, so that it clears the world before a wrapper arranges it
    return env


def _is_of(env: gym.Env, module: str, base: str) -> bool:
    """A module that is not loaded has built no task."""
    return module in sys.modules and isinstance(env.unwrapped, getattr(sys.modules[module], base))


def _own_wrappers(env: gym.Env) -> list[gym.Wrapper]:
    added = {getattr(gym.wrappers, name) for name in _ADDED_BY_MAKE}
    return [wrapper for wrapper in wrappers_of(env) if type(wrapper) not in added]


def _beneath_own_wrappers(env: gym.Env, adapter: Callable[[gym.Env], gym.Env]) -> gym.Env:
    own = _own_wrappers(env)
    if not own:
        return adapter(env)
    own[-1].env = adapter(own[-1].env)
    return env
