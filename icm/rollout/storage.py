"""One rollout: what was seen, done and earned, and the minibatches drawn from it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.data import BatchSampler, Sampler

from icm.maths.returns import gae_returns, n_step_returns
from icm.system.frames import Pictures
from icm.system.nested import each_tensor, take_rows

Observations = dict[str, Tensor]  # in a rollout, `Pictures` may stand for one until it is `sent` to a network


@dataclass
class Fields:
    """Every tensor is [time, env, ...]. Rewards, values and returns end in an axis of reward streams."""

    # num_steps + 1 slots: what holds before step t
    obs: Observations  # raw, never normalised
    masks: Tensor  # 0 where an episode starts
    allowed: Tensor  # the environment's action mask
    memory: Tensor  # the recurrent state that the step starts from
    value_preds: Tensor
    returns: Tensor
    # num_steps slots: what step t did
    action: Tensor
    action_log_probs: Tensor
    distribution: Tensor  # the parameters that the action was drawn by; empty unless the exact KL is wanted
    held: Tensor  # true where the action was that of the step before, and no decision
    truncated: Tensor
    extrinsic: Tensor  # the environment's own reward
    bonus: Tensor  # the clipped bonus
    rewards: Tensor  # what returns are computed from

    def carried_over(self) -> list[Tensor]:
        """Those whose last slot is the next rollout's first."""
        obs = [part.numbers if isinstance(part, Pictures) else part for part in self.obs.values()]
        return [self.masks, self.allowed, self.memory, *obs]


class Batch(NamedTuple):
    """Rows of a rollout, with time and env merged: row = step * num_envs + env."""

    obs: Observations
    allowed: Tensor
    memory: Tensor
    action: Tensor
    old_log_prob: Tensor
    value_pred: Tensor
    returns: Tensor
    advantage: Tensor


class _PlainView:
    """A field as an attribute of the storage, without the env axis when there is one env."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, storage: "RolloutStorage", owner: type) -> Any:
        if storage is None:
            return self
        field = getattr(storage.fields, self.name)
        if isinstance(field, dict):
            return storage._as_given({key: part.squeeze(1) for key, part in field.items()})
        return field.squeeze(1)

    def __set__(self, storage: "RolloutStorage", value: Tensor) -> None:
        _write(self.__get__(storage, type(storage)), value, self.name)


@dataclass
class _RandomOrder(Sampler[int]):
    """torch's RandomSampler shuffles twice and yields one index at a time, which would show in an update."""

    size: int
    generator: torch.Generator | None

    def drawn(self) -> Tensor:
        return torch.randperm(self.size, generator=self.generator)

    def __iter__(self) -> Iterator[int]:
        return iter(self.drawn().tolist())

    def __len__(self) -> int:
        return self.size


def _write(target: Tensor, value: Any, name: str) -> None:
    value = torch.as_tensor(value).detach()
    if value.numel() != target.numel():
        raise ValueError(f"{name} has shape {tuple(value.shape)}; the storage expects {tuple(target.shape)}.")
    target.copy_(value.reshape(target.shape))


def _rows(field: Tensor) -> Tensor:
    return field.flatten(0, 1)


class RolloutStorage:
    """A trajectory of `num_steps` steps in each of `num_envs` environments.

    `obs_shape` is an int or a tuple for float32 observations, or {name: (shape, dtype)} for observations
    in several parts, which then come and go as dicts. The last two arguments are for the trainer's own collector:
    `stacks` names the parts to keep as `Pictures`, with the frames in each, and `obs_device` holds the others.
    """

    obs = _PlainView()
    masks = _PlainView()
    value_preds = _PlainView()
    returns = _PlainView()
    action = _PlainView()
    action_log_probs = _PlainView()
    truncated = _PlainView()
    extrinsic = _PlainView()
    bonus = _PlainView()
    rewards = _PlainView()

    def __init__(
        self,
        num_steps: int,
        mini_batch_num: int,
        obs_shape: int | Sequence[int] | Mapping[str, tuple[Sequence[int], torch.dtype]],
        *,
        num_envs: int = 1,
        num_streams: int = 1,
        action_size: int = 1,
        action_dtype: torch.dtype = torch.int64,
        num_choices: int = 0,
        memory_size: int = 0,
        distribution_size: int = 0,
        bonus_clip: float = 1.0,
        device: torch.device | str = "cpu",
        stacks: Mapping[str, int] | None = None,
        obs_device: torch.device | None = None,
    ) -> None:
        if min(num_steps, num_envs) < 1:
            raise ValueError(f"num_steps and num_envs must be at least 1, not {num_steps} and {num_envs}.")
        if not 1 <= mini_batch_num <= num_steps * num_envs:
            raise ValueError(
                f"mini_batch_num must be between 1 and the rollout's {num_steps * num_envs} steps, "
                f"not {mini_batch_num}."
            )
        self.num_steps, self.num_envs = num_steps, num_envs
        self.num_rows = num_steps * num_envs
        self.split_into(mini_batch_num)
        self.bonus_clip = bonus_clip
        self.step = 0
        self._in_parts = isinstance(obs_shape, Mapping)
        if not isinstance(obs_shape, Mapping):
            shape = tuple(obs_shape) if isinstance(obs_shape, Sequence) else (int(obs_shape),)
            obs_shape = {"obs": (shape, torch.float32)}

        def new(slots: int, *shape: int, dtype: torch.dtype = torch.float32, fill: int = 0) -> Tensor:
            return torch.full((slots, num_envs, *shape), fill, dtype=dtype, device=device)

        def new_obs(name: str, shape: Sequence[int], dtype: torch.dtype) -> Any:
            if stacks and name in stacks:
                return Pictures.blank(slots, num_envs, shape, stacks[name], new(0, dtype=dtype))
            return torch.zeros(slots, num_envs, *shape, dtype=dtype, device=obs_device or device)

        slots = num_steps + 1
        self.fields = Fields(
            obs={name: new_obs(name, *form) for name, form in obs_shape.items()},
            masks=new(slots, 1, fill=1),
            allowed=new(slots, num_choices, dtype=torch.bool, fill=1),
            memory=new(slots, memory_size),
            value_preds=new(slots, num_streams),
            returns=new(slots, num_streams),
            action=new(num_steps, action_size, dtype=action_dtype),
            action_log_probs=new(num_steps, 1),
            distribution=new(num_steps, distribution_size),
            held=new(num_steps, 1, dtype=torch.bool),
            truncated=new(num_steps, 1, dtype=torch.bool),
            extrinsic=new(num_steps, num_streams),
            bonus=new(num_steps, 1),
            rewards=new(num_steps, num_streams),
        )
        # By row: the observation that ended an episode, whose slot now holds the next episode's first.
        self.final_obs: dict[int, Observations] = {}
        self.final_memory: dict[int, Tensor] = {}  # and the recurrent state that goes with it

    @property
    def terminated(self) -> Tensor:
        return (self.masks[1:] == 0) & ~self.truncated

    @property
    def nbytes(self) -> int:
        tensors = [field for field in vars(self.fields).values() if isinstance(field, Tensor)]
        return sum(tensor.nbytes for tensor in [*tensors, *self.fields.obs.values()])

    def to(self, device: torch.device | str) -> "RolloutStorage":
        fields, self.final_obs = each_tensor(lambda tensor: tensor.to(device), (vars(self.fields), self.final_obs))
        self.fields = Fields(**fields)
        return self

    def split_into(self, mini_batch_num: int) -> None:
        self.mini_batch_num, self.batch_size = mini_batch_num, self.num_rows // mini_batch_num

    # Writing

    def reset(self, obs: Tensor | Observations, *, env: int | None = None) -> None:
        """Start an episode at the current slot, in every env or in one."""
        envs = slice(None) if env is None else slice(env, env + 1)
        replaced = {name: part[self.step].clone() for name, part in self.fields.obs.items()}
        self._write_obs(obs, self.step, envs)
        self.fields.masks[self.step, envs] = 0
        if self.step > 0:
            for index in range(self.num_envs)[envs]:
                row = (self.step - 1) * self.num_envs + index
                self.final_obs.setdefault(row, {name: part[index] for name, part in replaced.items()})

    def insert(
        self,
        obs: Tensor | Observations,
        actions: Tensor,
        action_log_probs: Tensor,
        value_preds: Tensor,
        rewards: Tensor,
        masks: Tensor,
        *,
        truncated: Tensor | bool = False,
    ) -> None:
        """Store one step. `obs` followed the action: at an ending, insert it and then call `reset`."""
        if self.step == self.num_steps:
            raise IndexError(f"The storage is full: it holds {self.num_steps} steps. Call after_update first.")
        fields, step = self.fields, self.step
        self._write_obs(obs, step + 1)
        _write(fields.action[step], actions, "actions")
        _write(fields.action_log_probs[step], action_log_probs, "action_log_probs")
        _write(fields.value_preds[step], value_preds, "value_preds")
        _write(fields.extrinsic[step], rewards, "rewards")
        _write(fields.masks[step + 1], masks, "masks")
        fields.rewards[step] = fields.extrinsic[step]
        fields.truncated[step] = torch.as_tensor(truncated, dtype=torch.bool).reshape(-1, 1)
        fields.truncated[step] &= fields.masks[step + 1] == 0
        self.step += 1

    def update_reward(self, intrinsic_reward: Tensor) -> None:
        """Clip the bonus, and add it to the last reward stream."""
        bonus = torch.empty_like(self.fields.bonus)
        _write(bonus.view(-1, 1), intrinsic_reward, "intrinsic_reward")
        bonus.clamp_(-self.bonus_clip, self.bonus_clip)
        self.fields.bonus += bonus
        self.fields.rewards[..., -1:] += bonus

    def compute_returns(
        self,
        next_value: Tensor,
        use_gae: bool,
        gamma: float | Tensor,
        tau: float,
        final_values: Tensor | None = None,
        *,
        across_episodes: Tensor | None = None,
    ) -> None:
        """Fill `returns[:-1]`. `final_values` has a row per step, and is read where a step was truncated.

        `gamma` may be given for each stream, and `across_episodes` flags the streams that no ending stops.
        """
        fields = self.fields
        bootstrap = torch.zeros_like(fields.rewards)
        if fields.truncated.any():
            if final_values is None:
                raise ValueError("An episode was truncated: pass final_values to bootstrap from.")
            _write(_rows(bootstrap), final_values, "final_values")
            bootstrap = torch.where(fields.truncated, bootstrap, 0.0)
        _write(fields.value_preds[-1], next_value, "next_value")
        rewards, values, continues = fields.rewards, fields.value_preds, fields.masks[1:]
        if across_episodes is not None:
            continues, bootstrap = continues.maximum(across_episodes.float()), bootstrap * ~across_episodes
        if use_gae:
            fields.returns[:-1] = gae_returns(rewards, values, continues, bootstrap, gamma, tau)
        else:
            fields.returns[:-1] = n_step_returns(rewards, values[-1], continues, bootstrap, gamma)

    def after_update(self, obs: Tensor | Observations | None = None) -> None:
        """Rewind. Slot 0 takes over from the last slot written, with `obs` as its observation if given."""
        fields = self.fields
        for field in fields.carried_over():
            field[0] = field[self.step]
        if obs is not None:
            self._write_obs(obs, 0)
        fields.masks[1:] = 1
        fields.allowed[1:] = True
        fields.truncated.zero_()
        fields.bonus.zero_()
        self.final_obs.clear()
        self.final_memory.clear()
        self.step = 0

    def forget_old_frames(self) -> None:
        """Before a new rollout: all but those of slot 0."""
        for part in self.fields.obs.values():
            if isinstance(part, Pictures):
                part.pool.keep_only(part.numbers[0])

    # Reading

    def icm_tuple(self) -> tuple[Any, Any, Tensor]:
        """(obs, next_obs, action), a row per step. At an ending, next_obs is the true final observation."""
        obs = {name: _rows(part[:-1]) for name, part in self.fields.obs.items()}
        next_obs = {name: _rows(part[1:]).clone() for name, part in self.fields.obs.items()}
        if self.final_obs:
            rows = list(self.final_obs)
            for name, final in self.final_observations(rows).items():
                next_obs[name][rows] = final.to(next_obs[name].device)
        return self._as_given(obs), self._as_given(next_obs), _rows(self.fields.action)

    def final_observations(self, rows: Sequence[int]) -> Observations:
        return {name: torch.stack([self.final_obs[row][name] for row in rows]) for name in self.fields.obs}

    def minibatch_rows(self, generator: torch.Generator | None = None) -> BatchSampler:
        """One shuffled pass over all rows. A last, smaller minibatch takes what is left over."""
        return BatchSampler(_RandomOrder(self.num_rows, generator), self.batch_size, False)

    def minibatch_sequences(
        self, length: int, generator: torch.Generator | None = None
    ) -> Iterator[tuple[list[int], list[int]]]:
        """One shuffled pass over sequences of up to `length` steps, none of which crosses an episode's start.

        Yields (rows, lengths): the rows of each sequence in order, one sequence after another.
        """
        sequences = []
        for env in range(self.num_envs):
            later_starts = (self.fields.masks[1:-1, env, 0] == 0).nonzero()[:, 0] + 1
            edges = [0, *later_starts.tolist(), self.num_steps]
            for start, stop in pairwise(edges):
                episode = range(start * self.num_envs + env, stop * self.num_envs, self.num_envs)
                sequences += [episode[first : first + length] for first in range(0, len(episode), length)]
        per_batch = math.ceil(len(sequences) / self.mini_batch_num)
        for chosen in BatchSampler(_RandomOrder(len(sequences), generator), per_batch, False):
            yield [row for index in chosen for row in sequences[index]], [len(sequences[i]) for i in chosen]

    def batch(self, advantages: Tensor, rows: Sequence[int] | None = None) -> Batch:
        """The given rows, or all of them."""
        fields = self.fields
        stored = (fields.obs, fields.allowed, fields.memory, fields.action, fields.action_log_probs, fields.value_preds)
        whole = Batch(*stored, fields.returns, advantages.reshape(self.num_steps, self.num_envs, -1))
        chosen = slice(self.num_rows) if rows is None else torch.tensor(rows)
        return take_rows(each_tensor(_rows, whole), chosen)

    def feed_forward_generator(
        self, advantages: Tensor, *, generator: torch.Generator | None = None
    ) -> Iterator[tuple[Any, ...]]:
        """Yield (obs, next_obs, action, value_pred, return, masks, old_log_prob, advantage).

        `masks` belongs to `obs`: it is 0 in the rows that start an episode.
        """
        _, next_obs, _ = self.icm_tuple()
        for rows in self.minibatch_rows(generator):
            batch = self.batch(advantages, rows)
            yield (
                self._as_given(batch.obs),
                self._as_given({name: part[rows] for name, part in self._as_parts(next_obs).items()}),
                batch.action,
                batch.value_pred,
                batch.returns,
                _rows(self.fields.masks)[rows],
                batch.old_log_prob,
                batch.advantage,
            )

    def _write_obs(self, obs: Tensor | Observations, slot: int, envs: slice = slice(None)) -> None:
        parts = self._as_parts(obs)
        for name, field in self.fields.obs.items():
            _write(field[slot, envs], parts[name], name)

    def _as_parts(self, obs: Any) -> Observations:
        return obs if self._in_parts else {"obs": obs}

    def _as_given(self, parts: Observations) -> Any:
        return parts if self._in_parts else parts["obs"]
