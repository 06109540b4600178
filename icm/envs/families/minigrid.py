"""MiniGrid declares its grid as a picture. It holds category codes (object, colour and state), or flags for them."""

import math
import string
import sys
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import Space, spaces

from icm.envs.spaces.trees import leaf_name


def is_minigrid(env: gym.Env) -> bool:
    module = sys.modules.get("minigrid.minigrid_env")
    return module is not None and isinstance(env.unwrapped, module.MiniGridEnv)


def with_missions_as_text(env: gym.Env, space: Space) -> Space:
    """Unless there is only one, which tells nothing. BabyAI's are longer, and its space does not list them."""
    if not (is_minigrid(env) and isinstance(space, spaces.Dict) and "mission" in space.spaces):
        return space
    missions = space["mission"]
    is_listed = type(missions).__name__ == "MissionSpace"
    if not hasattr(missions, "ordered_placeholders") or (
        is_listed and math.prod(map(len, missions.ordered_placeholders or ())) == 1
    ):
        return space
    text = spaces.Text(64 if is_listed else 256, min_length=0, charset=string.printable)
    return spaces.Dict([(key, text if key == "mission" else child) for key, child in space.spaces.items()])


def with_category_grids(env: gym.Env, keep: set[str]) -> Space:
    """The observation space with MiniGrid's grids declared truly, except for the leaves named in `keep`."""
    if not is_minigrid(env):
        return env.observation_space
    from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX, STATE_TO_IDX

    # Doors have 3 states, and in the full view the agent's own cell holds one of 4 directions.
    counts = (len(OBJECT_TO_IDX), len(COLOR_TO_IDX), 4)
    view = env.get_wrapper_attr("agent_view_size")
    level: Any = env.unwrapped
    grid_shapes = {(view, view, 3), (level.width, level.height, 3)}
    one_hot_size = len(OBJECT_TO_IDX) + len(COLOR_TO_IDX) + len(STATE_TO_IDX)
    one_hot_shapes = {(*shape[:2], one_hot_size) for shape in grid_shapes}

    def declare(space: Space, path: tuple[str, ...]) -> Space:
        if isinstance(space, spaces.Dict):
            return spaces.Dict([(key, declare(child, (*path, key))) for key, child in space.spaces.items()])
        if not isinstance(space, spaces.Box) or space.high.max(initial=0) != 255 or leaf_name(path, "obs") in keep:
            return space
        if space.shape[-3:] in grid_shapes:
            return spaces.MultiDiscrete(np.broadcast_to(counts, space.shape))
        if space.shape[-3:] in one_hot_shapes:
            return spaces.MultiBinary(space.shape)
        return space

    return declare(env.observation_space, ())
