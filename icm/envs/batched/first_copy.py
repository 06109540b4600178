"""A batched simulator as one environment, for all that plays episodes one after another."""

from typing import Any

import gymnasium as gym
import numpy as np

from icm.config.settings import EnvSettings
from icm.envs.batched.simulators import Infos, Simulator, simulator_of
from icm.envs.spaces.spaces import MASK_KEY
from icm.envs.spaces.trees import assemble, leaves, pick
from icm.envs.stepping.endings import SUCCESS_KEYS
from icm.errors import InputError

_FOR_SINGLE_ENVS = ("wrappers", "max_episode_steps", "frame_stack", "starts", "reward_weights", "subprocesses")


class FirstCopy(gym.Env):
    """Every copy takes the same action, and only the first is heard. Training steps `simulator` itself."""

    def __init__(self, env: Any, settings: EnvSettings) -> None:
        for name in _FOR_SINGLE_ENVS:
            if getattr(settings, name) != EnvSettings.model_fields[name].default:
                raise InputError(
                    f"env.{name} is for single environments, and {settings.id} is a batched simulator. "
                    "Leave it out, or give a factory that builds one environment, and set env.num_envs."
                )
        logged = {part for key in settings.info_keys for part in (key, key.partition(".")[0])}
        self.simulator: Simulator = simulator_of(env, frozenset({*SUCCESS_KEYS, MASK_KEY, "end_reason", *logged}))
        self.observation_space, self.action_space = self.simulator.observation_space, self.simulator.action_space
        self.render_mode = getattr(env, "render_mode", None)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if options:
            raise InputError("A batched simulator takes no options at a reset.")
        obs, infos = self.simulator.reset(int(self.np_random.integers(2**30)))
        return self.simulator.item(obs, 0), self._with_mask(infos)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        space, count = self.action_space, self.simulator.num_envs
        repeated = (np.repeat([pick(action, path)], count, axis=0) for path, _ in leaves(space))
        stepped = self.simulator.step(assemble(space, repeated))
        if 0 not in stepped.final_obs:
            obs = self.simulator.item(stepped.obs, 0)
            return obs, stepped.rewards[0], False, False, self._with_mask(stepped.step_infos)
        terminated, info = bool(stepped.terminated[0]), stepped.step_infos[0] if stepped.step_infos else {}
        return stepped.final_obs[0], stepped.rewards[0], terminated, not terminated, info

    def render(self) -> Any:
        env = self.simulator.env
        frames = env.render() if isinstance(env, gym.vector.VectorEnv) else env.get_images()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self.simulator.env.close()

    def _with_mask(self, infos: Infos) -> dict[str, Any]:
        masks = self.simulator.action_masks()
        return ({} if masks is None else {MASK_KEY: masks[0]}) | (infos[0] if infos else {})
