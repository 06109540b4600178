"""Walks on a line, where an action is the distance moved."""

import numpy as np
from gymnasium import spaces

from icm.envs.spaces.actions import ActionLayout
from icm.envs.spaces.observations import ObservationLayout
from icm.envs.spaces.spaces import Spaces
from icm.envs.stepping.routes import Ending, Trace
from icm.experience.store import Experience

LINE = Spaces(ObservationLayout(spaces.Discrete(1000)), ActionLayout(spaces.Box(-9, 9, (1,))))


def new_store(max_bytes=1e6):
    return Experience(LINE, max_bytes)


def walked(moves, seed=0, rewards=None, end=None, start=500, earlier_steps=0, success=None):
    """`end` is None, "cut" or "terminal"."""
    places = np.cumsum([start, *moves])[:, None]
    rewards = np.zeros(len(moves)) if rewards is None else np.array(rewards, float)
    ending = end and Ending({}, end == "cut", rewards.sum(), earlier_steps + len(moves), success, {})
    return Trace(seed, earlier_steps, np.array(moves, np.float32)[:, None], {"codes": places}, None, rewards, ending)
