"""Two numbers that say where the agent is, for the report's heat maps. The agent never sees them."""

import re
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text import FrozenLakeEnv

from icm.config.settings import EnvSettings
from icm.envs.deepsea import DeepSea
from icm.errors import InputError, one_line

_STEP = re.compile(r"\.(\w+)|\[(-?\d+)\]")


class Coordinates(NamedTuple):
    names: tuple[str, str]
    y_down: bool = False
    lake_width: int = 0  # FrozenLake numbers its cells row by row

    def reader(self, env: gym.Env) -> Any:
        """A function from a raw (obs, info) to (x, y)."""
        task: Any = env.unwrapped
        if self.lake_width:
            return lambda obs, info: divmod(int(task.s), self.lake_width)[::-1]
        paths = [(name, re.split(r"\W", name)[0], _STEP.findall(name)) for name in self.names]

        def read(obs: Any, info: Any) -> list[float]:
            roots = {"obs": obs, "info": info, "env": task}
            return [_follow(name, roots[root], steps) for name, root, steps in paths]

        return read


def _follow(name: str, value: Any, steps: list[tuple[str, str]]) -> float:
    try:
        for key, index in steps:
            if index or key.isdigit():
                value = value[int(index or key)]
            else:
                value = value[key] if isinstance(value, Mapping) else getattr(value, key)
        return float(value)
    except (LookupError, AttributeError, TypeError, ValueError) as error:
        if isinstance(error, KeyError) and name.startswith("info"):
            return np.nan  # many tasks report a position at steps, but not at a reset
        raise InputError(f"env.coordinates: {name} is not a number here ({one_line(error)}).") from None


def find_coordinates(env: gym.Env, settings: EnvSettings) -> Coordinates | None:
    if settings.coordinates != ("auto",):
        return Coordinates((settings.coordinates[0], settings.coordinates[1])) if settings.coordinates else None
    task, minigrid = env.unwrapped, sys.modules.get("minigrid.minigrid_env")
    if isinstance(task, DeepSea):
        return Coordinates(("env.column", "env.row"), y_down=True)
    if isinstance(task, FrozenLakeEnv):
        return Coordinates(("column", "row"), y_down=True, lake_width=task.ncol)
    if minigrid and isinstance(task, minigrid.MiniGridEnv):
        return Coordinates(("env.agent_pos[0]", "env.agent_pos[1]"), y_down=True)
    space = env.observation_space
    return Coordinates(("obs[0]", "obs[1]")) if isinstance(space, gym.spaces.Box) and space.shape == (2,) else None
