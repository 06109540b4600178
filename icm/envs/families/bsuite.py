"""bsuite's experiments as Gymnasium environments: `bsuite/catch-v0` and so on."""

from typing import Any

import gymnasium as gym
import numpy as np
from bsuite import bsuite, sweep


class Bsuite(gym.Env):
    """`setting` picks one of the experiment's own variants, as in bsuite's id `deep_sea/3`. `kwargs` overrule it."""

    def __init__(self, experiment: str, setting: int = 0, **kwargs: Any) -> None:
        variants = [name for name in sweep.SWEEP if name.startswith(f"{experiment}/")]
        if f"{experiment}/{setting}" not in variants:
            raise ValueError(f"setting must be from 0 to {len(variants) - 1}, not {setting!r}")
        self.task = bsuite.load(experiment, {**sweep.SETTINGS[f"{experiment}/{setting}"], **kwargs})
        # Several experiments declare bounds that their observations do not keep.
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, self.task.observation_spec().shape, np.float32)
        self.action_space = gym.spaces.Discrete(self.task.action_spec().num_values)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        # bsuite takes a seed only when built. Noisy rewards are a layer with a generator of its own.
        layer = self.task
        while layer is not None:
            if "_rng" in vars(layer):
                layer._rng.seed(self.np_random.integers(2**32))
            layer = vars(layer).get("_env")
        return np.array(self.task.reset().observation, np.float32), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        step = self.task.step(int(action))
        terminated = step.last() and step.discount == 0
        truncated = step.last() and not terminated
        return np.array(step.observation, np.float32), float(step.reward), terminated, truncated, {}


def register_envs() -> None:
    for experiment in bsuite.EXPERIMENT_NAME_TO_ENVIRONMENT:
        gym.register(f"bsuite/{experiment}-v0", f"{__name__}:Bsuite", kwargs={"experiment": experiment})
