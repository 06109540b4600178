"""Seeded resets of an Atari game without loading its ROM again, which takes as long as 150 steps."""

import sys
from functools import partial
from typing import Any

import gymnasium as gym


def quicken_reset(env: gym.Env) -> None:
    """The emulator's seed only decides which actions stick. Where none do, every load ends in the same state."""
    module = sys.modules.get("ale_py.env")
    task: Any = env.unwrapped
    if module is not None and type(task) is module.AtariEnv and task.ale.getFloat("repeat_action_probability") == 0:
        task.load_game = partial(task.ale.restoreState, task.ale.cloneState(include_rng=True))
