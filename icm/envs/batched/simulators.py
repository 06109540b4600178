"""The libraries' conventions for a batch of environments, as one."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from icm.envs.batched.normalizers import let_own_rewards_through, require_fixed_observations
from icm.envs.simulators import same_observation
from icm.envs.spaces.batches import as_array
from icm.envs.spaces.masks import METHOD as MASKS_METHOD
from icm.envs.spaces.trees import assemble, leaves, pick
from icm.errors import InputError

Infos = Sequence[dict[str, Any]]  # one for each copy, or none at all where none has anything that is read


class Stepped(NamedTuple):
    obs: Any  # what the next actions answer
    obs_infos: Infos  # what came with it
    rewards: np.ndarray
    terminated: np.ndarray
    final_obs: dict[int, Any]  # for each copy whose episode ended; None if the simulator does not tell
    step_infos: Infos


class Simulator(ABC):
    """The spaces are those of one copy."""

    observation_space: gym.Space
    action_space: gym.Space
    spends_a_step_on_reset = False  # then an ended copy ignores its next action, and answers with its first observation

    def __init__(self, env: Any) -> None:
        self.env, self.num_envs = env, int(env.num_envs)
        device = str(getattr(env, "device", None) or getattr(env.unwrapped, "device", None))
        self.gpu = device if device.startswith("cuda") else None

    @abstractmethod
    def reset(self, seed: int) -> tuple[Any, Infos]: ...

    @abstractmethod
    def step(self, actions: Any) -> Stepped: ...

    @abstractmethod
    def action_masks(self) -> Sequence[Any] | None:
        """From sb3-contrib's method, where the copies have it."""

    def item(self, obs: Any, index: int) -> Any:
        """One copy's observation. A batch's arrays may be overwritten by the next call."""
        space = self.observation_space
        parts = (pick(obs, path)[index] for path, _ in leaves(space))
        return assemble(space, (copy.deepcopy(as_array(part) if hasattr(part, "detach") else part) for part in parts))


class GymnasiumSimulator(Simulator):
    """A VectorEnv in any autoreset mode. ale-py and EnvPool offer one."""

    def __init__(self, env: gym.vector.VectorEnv, info_keys: frozenset[str]) -> None:
        super().__init__(env)
        self.observation_space, self.action_space = env.single_observation_space, env.single_action_space
        self._info_keys, self._tensor_like, task = info_keys, None, env.unwrapped
        config = getattr(task, "config", None)  # EnvPool's, where 0 stands for all
        batch_size = config.get("batch_size") if isinstance(config, Mapping) and "num_envs" in config else None
        if (batch_size or getattr(task, "batch_size", None)) not in (None, self.num_envs):
            raise InputError("The simulator steps only some of its copies at a time. Leave its batch_size unset.")
        # `metadata` may belong to the task's class, where each new vector environment overwrites the mode.
        mode = getattr(task, "autoreset_mode", None) or env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(mode)
        # Without shared memory, its workers keep a pending autoreset even across a reset.
        self._keeps_autoresets = isinstance(task, gym.vector.AsyncVectorEnv) and not task.shared_memory
        self._due: Sequence[int] = ()  # the copies that will spend their next step on a reset
        if type(env) is gym.vector.SyncVectorEnv:  # its own `final_obs` is no copy, and a reset may overwrite it
            self._mode = env.autoreset_mode = AutoresetMode.DISABLED
        elif type(env) is gym.vector.AsyncVectorEnv and env.shared_memory and self._mode is AutoresetMode.NEXT_STEP:
            self._mode = AutoresetMode.DISABLED  # a reset of ours comes first, and cancels its own
        self.spends_a_step_on_reset = self._mode is AutoresetMode.NEXT_STEP
        self._call = task.call if isinstance(task, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv) else None
        self._has_masks = (
            all(self._call("has_wrapper_attr", MASKS_METHOD)) if self._call else hasattr(task, MASKS_METHOD)
        )
        require_fixed_observations(env, self._call)
        let_own_rewards_through(env, self._call)

    def reset(self, seed: int) -> tuple[Any, Infos]:
        if self._keeps_autoresets and self.spends_a_step_on_reset:
            self._use_up_autoresets()
        obs, info = self.env.reset(seed=seed)
        first = pick(obs, next(leaves(self.observation_space))[0])
        self._tensor_like = first if hasattr(first, "detach") else None
        return obs, self._split(info)

    def step(self, actions: Any) -> Stepped:
        if self._tensor_like is not None:
            actions = assemble(self.action_space, (self._sent(pick(actions, p)) for p, _ in leaves(self.action_space)))
        obs, rewards, terminated, truncated, info = self.env.step(actions)
        rewards, terminated, infos = as_array(rewards), as_array(terminated).astype(bool).ravel(), self._split(info)
        has_ended = terminated | as_array(truncated).astype(bool).ravel()
        self._due = ended = has_ended.nonzero()[0].tolist()
        if not ended:
            return Stepped(obs, infos, rewards, terminated, {}, infos)
        if self._mode is AutoresetMode.SAME_STEP:
            given, last_infos = info.get("final_obs"), self._split(info.get("final_info", info))
            final_obs = {index: self._final(given, obs, index) for index in ended}
            return Stepped(obs, infos, rewards, terminated, final_obs, self._merged(infos, last_infos, has_ended))
        final_obs = {index: self.item(obs, index) for index in ended}
        if self.spends_a_step_on_reset:
            return Stepped(obs, infos, rewards, terminated, final_obs, infos)
        rewards = rewards.copy()
        obs, info = self.env.reset(options={"reset_mask": self._sent(has_ended)})
        return Stepped(obs, self._merged(infos, self._split(info), has_ended), rewards, terminated, final_obs, infos)

    def action_masks(self) -> Sequence[Any] | None:
        if not self._has_masks:
            return None
        return self._call(MASKS_METHOD) if self._call else list(as_array(getattr(self.env.unwrapped, MASKS_METHOD)()))

    def _use_up_autoresets(self) -> None:
        """A worker answers this step with a reset, and ignores its action. The other copies take no step."""
        for index in self._due:
            pipe = self.env.unwrapped.parent_pipes[index]
            pipe.send(("step", None))
            pipe.recv()
        self._due = ()

    def _final(self, given: Any, obs: Any, index: int) -> Any:
        """Gymnasium gives an object for each copy, and ale-py one more batch."""
        if given is None:
            return None
        final = given[index] if getattr(given, "dtype", None) == np.dtype(object) else self.item(given, index)
        # Gymnasium's own make no copy of it, so a task that reuses its array has written the next start over it.
        return None if self._call and same_observation(final, self.item(obs, index)) else final

    def _sent(self, values: np.ndarray) -> Any:
        """A simulator that answers with tensors takes them too, on its device."""
        if self._tensor_like is None:
            return values
        import torch  # which a worker process does without

        return torch.as_tensor(values, device=self._tensor_like.device)

    def _split(self, info: Mapping[str, Any] | None) -> Infos:
        if not info or self._info_keys.isdisjoint(info):
            return ()
        read = {key: value for key, value in info.items() if str(key).removeprefix("_") in self._info_keys}
        return [self._share_of(read, index) for index in range(self.num_envs)]

    def _share_of(self, info: Mapping[str, Any], index: int) -> dict[str, Any]:
        """Beside each key, `_key` may say which copies gave it. A value with no axis holds for them all."""
        share = {}
        for key, value in info.items():
            if str(key).startswith("_") or (f"_{key}" in info and not info[f"_{key}"][index]):
                continue
            if isinstance(value, Mapping):
                share[key] = self._share_of(value, index)
            else:
                values = as_array(value)
                share[key] = copy.copy(values[index] if values.ndim else values.item())
        return share

    def _merged(self, usual: Infos, special: Infos, is_special: np.ndarray) -> Infos:
        if not (usual or special):
            return ()
        chosen = (special if flag else usual for flag in is_special)
        return [infos[index] if infos else {} for index, infos in enumerate(chosen)]


class BaselinesSimulator(Simulator):
    """Stable-Baselines3's VecEnv."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.observation_space, self.action_space = env.observation_space, env.action_space
        has_copies = type(env.unwrapped).__name__ in ("DummyVecEnv", "SubprocVecEnv")
        call_copies = env.env_method if has_copies else None
        require_fixed_observations(env, call_copies)
        let_own_rewards_through(env, call_copies)
        self._has_masks = env.has_attr(MASKS_METHOD)

    def reset(self, seed: int) -> tuple[Any, Infos]:
        self.env.seed(seed)
        return self.env.reset(), self._reset_infos()

    def step(self, actions: Any) -> Stepped:
        obs, rewards, has_ended, infos = self.env.step(actions)
        terminated, obs_infos, final_obs = np.array(has_ended, bool), list(infos), {}
        for index in terminated.nonzero()[0].tolist():
            terminated[index] = not infos[index].get("TimeLimit.truncated")
            final_obs[index], obs_infos[index] = infos[index].get("terminal_observation"), self._reset_infos()[index]
        return Stepped(obs, obs_infos, rewards, terminated, final_obs, infos)

    def action_masks(self) -> Sequence[Any] | None:
        return self.env.env_method(MASKS_METHOD) if self._has_masks else None

    def _reset_infos(self) -> Infos:
        return self.env.unwrapped.reset_infos  # a wrapper's own stay empty


def simulator_of(env: Any, info_keys: frozenset[str]) -> Simulator:
    """`info_keys` are those that will be read. Sharing out any others would cost more than a small task's step."""
    return GymnasiumSimulator(env, info_keys) if isinstance(env, gym.vector.VectorEnv) else BaselinesSimulator(env)
