"""Our bonuses in Stable-Baselines3: `model.learn(steps, callback=CuriosityCallback())`."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from icm.errors import InputError
from icm.maths.returns import discounted_sums
from icm.standalone.intrinsic_reward import IntrinsicReward, read_settings
from icm.system.imports import require_extra

require_extra("stable_baselines3", "sb3", "icm.sb3")

from stable_baselines3.common.callbacks import BaseCallback  # noqa: E402
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm  # noqa: E402

__all__ = ["CuriosityCallback"]


class CuriosityCallback(BaseCallback):
    """For PPO, A2C, MaskablePPO and RecurrentPPO. `settings` has the keys of the `curiosity` section, bare."""

    def __init__(self, settings: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self._extrinsic_weight = read_settings(settings).extrinsic_weight
        self._settings = settings
        self.intrinsic: IntrinsicReward | None = None  # built when learning starts
        self._waiting_state: Mapping[str, Any] | None = None
        self._steps: list[tuple[Any, Any, Any, np.ndarray, np.ndarray]] = []
        self._obs: Any = None
        self._inner_infos: list[dict[str, Any]] = []  # of the last step, from beneath VecNormalize

    def state_dict(self) -> dict[str, Any]:
        """`model.save` leaves callbacks out, so keep this beside it, with `torch.save`."""
        return self.intrinsic.state_dict() if self.intrinsic else dict(self._waiting_state or {})

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if self.intrinsic:
            self.intrinsic.load_state_dict(state)
        else:
            self._waiting_state = state

    def _init_callback(self) -> None:
        if not isinstance(self.model, OnPolicyAlgorithm):
            raise InputError(
                f"CuriosityCallback needs an on-policy algorithm, such as PPO or A2C, not {type(self.model).__name__}. "
                "In a loop of your own, use icm.IntrinsicReward."
            )
        if self.intrinsic is None:
            env, normalizer = self.training_env, self.model.get_vec_normalize_env()
            space = (normalizer.venv if normalizer else env).observation_space
            intrinsic = IntrinsicReward(space, env.action_space, env.num_envs, self.model.seed or 0, self._settings)
            if self._waiting_state:
                intrinsic.load_state_dict(self._waiting_state)
            self.intrinsic = intrinsic

    def _on_training_start(self) -> None:
        """VecNormalize clips final observations, and a rare goal is just what it clips. So they are caught beneath it.

        A wrapper of our own would break EvalCallback, which expects the same wrappers on both environments.
        """
        if normalizer := self.model.get_vec_normalize_env():
            inner: Any = normalizer.venv

            def step_wait() -> Any:
                result = type(inner).step_wait(inner)
                self._inner_infos = [dict(info) for info in result[3]]
                return result

            inner.step_wait = step_wait

    def _on_training_end(self) -> None:
        if normalizer := self.model.get_vec_normalize_env():
            vars(normalizer.venv).pop("step_wait", None)

    def _on_rollout_start(self) -> None:
        self._steps, self._obs = [], self._newest_obs(self.model._last_obs)

    def _on_step(self) -> bool:
        seen, normalizer = self.locals, self.model.get_vec_normalize_env()
        obs, self._obs = self._obs, self._newest_obs(seen["new_obs"])
        next_obs = self._obs
        if seen["dones"].any():  # those environments have been reset already
            next_obs = copy.deepcopy(next_obs)
            for env in np.flatnonzero(seen["dones"]).tolist():
                _put(next_obs, env, _final_obs((self._inner_infos if normalizer else seen["infos"])[env]))
        actions = seen.get("clipped_actions", seen["actions"])
        rewards = np.array(seen["rewards"])
        own_rewards = normalizer.get_original_reward() if normalizer else rewards
        self._steps.append((obs, np.array(actions), next_obs, rewards, own_rewards))
        return True

    def _on_rollout_end(self) -> None:
        """SB3 has computed the advantages by now. GAE is linear in the rewards, so the bonus's own are added."""
        assert self.intrinsic and isinstance(self.model, OnPolicyAlgorithm)
        buffer = self.model.rollout_buffer
        obs, actions, next_obs, rewards, own_rewards = map(_stacked, zip(*self._steps, strict=True))
        batch = obs, actions, next_obs, buffer.episode_starts
        progress = self.num_timesteps / self.model._total_timesteps
        if normalizer := self.model.get_vec_normalize_env():
            self.intrinsic._scaler.worth = lambda prize: float(normalizer.normalize_reward(np.array(prize)))
        bonus = self.intrinsic.compute(*batch, rewards=self._extrinsic_weight * own_rewards, progress=progress)
        added = bonus + (self._extrinsic_weight - 1) * rewards
        continues = 1 - np.roll(buffer.episode_starts, -1, axis=0)  # the last row's is never read
        discounts = buffer.gamma * buffer.gae_lambda * continues
        advantages = discounted_sums(torch.from_numpy(added), torch.from_numpy(discounts)).numpy()
        buffer.rewards += added
        buffer.advantages += advantages
        buffer.returns += advantages
        for tag, value in self.intrinsic.update(*batch).items():
            self.logger.record(tag, value)

    def _newest_obs(self, obs: Any) -> Any:
        """From beneath VecNormalize, whose drifting statistics would make old places look new."""
        if normalizer := self.model.get_vec_normalize_env():
            return normalizer.get_original_obs()
        return {key: part.copy() for key, part in obs.items()} if isinstance(obs, dict) else obs.copy()


def _final_obs(info: dict[str, Any]) -> Any:
    if "terminal_observation" not in info:
        raise InputError('The VecEnv ended an episode without info["terminal_observation"], which curiosity needs.')
    return info["terminal_observation"]


def _put(batch: Any, env: int, obs: Any) -> None:
    if isinstance(batch, dict):
        for key, part in batch.items():
            _put(part, env, obs[key])
    else:
        batch[env] = obs


def _stacked(steps: tuple[Any, ...]) -> Any:
    if isinstance(steps[0], dict):
        return {key: np.array([step[key] for step in steps]) for key in steps[0]}
    return np.array(steps)
