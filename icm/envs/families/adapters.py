"""Wrappers that make a family's tasks behave like any other, however the task was named or built."""

import sys

import gymnasium as gym

from icm.envs.families.minatar import TidyMinAtar
from icm.envs.families.minihack import TidyMiniHack
from icm.envs.families.panda import TidyPanda

# A task's module and base class, and its wrapper. A module that is not loaded has built no task.
_ADAPTERS = (
    ("minatar.gym", "BaseEnv", TidyMinAtar),
    ("minihack.base", "MiniHack", TidyMiniHack),
    ("panda_gym.envs.core", "RobotTaskEnv", TidyPanda),
)


def adapted(env: gym.Env) -> gym.Env:
    for module, base, wrapper in _ADAPTERS:
        if module in sys.modules and isinstance(env.unwrapped, getattr(sys.modules[module], base)):
            return wrapper(env)
    return env
