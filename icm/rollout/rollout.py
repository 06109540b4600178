"""One collected rollout as a value, which is all that bonuses and losses read."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from torch import Tensor

from icm.envs.stepping.routes import Ending, Trace
from icm.rollout.storage import Fields, Observations
from icm.system.nested import as_arrays


@dataclass(frozen=True)
class Rollout:
    """`fields` are the storage's own, over [time, env]. The rest have a row per step: row = step * envs + env."""

    fields: Fields
    obs: Observations
    next_obs: Observations  # at an ending, the true final observation
    action: Tensor
    weight: Tensor  # [rows, 1]: 0 where the step showed no observation, and 1 elsewhere
    endings: dict[int, Ending]  # by row
    env_steps: int  # every call of `step` that it took: the rows, and those of a guest
    values: Tensor | None = None  # of the rows, if acting left them cheap to work out
    lent_steps: Mapping[int, int] = field(default_factory=dict)  # by an ending's row: the guest's steps before it
    positions: Sequence[np.ndarray] = ()  # for each env, where each step was taken from, if that is known
    later_endings: Sequence[tuple[int, Ending]] = ()  # each with its env, in steps that came after the env's last row
    approaches: Mapping[int, Trace] = field(default_factory=dict)  # by an ending's row: the replay that came next
    practising: Set[int] = frozenset()  # the envs whose open episode began with one

    @property
    def is_first(self) -> Tensor:
        """[time, env]: where an episode starts."""
        return self.fields.masks[:-1, :, 0] == 0

    def traces(self, env: int, open_seed: int | None, open_length: int) -> Iterator[Trace]:
        """One copy's steps, an episode at a time. The last two arguments describe the episode that it is in now."""
        num_steps, num_envs = self.is_first.shape
        own = slice(env, None, num_envs)
        obs = as_arrays({name: part[own] for name, part in self.obs.items()})
        next_obs = as_arrays({name: part[own] for name, part in self.next_obs.items()})
        actions, allowed = self.action[own].numpy(), self.fields.allowed[:, env].numpy()
        rewards, is_first = self.fields.extrinsic[:, env, 0].numpy(), self.fields.masks[:, env, 0].numpy() == 0
        endings = {row // num_envs + 1: ending for row, ending in self.endings.items() if row % num_envs == env}
        for first, end in pairwise(sorted({0, *endings, num_steps})):
            ending = endings.get(end)
            seed, length = (ending.seed, ending.length) if ending else (open_seed, open_length)
            seen = {
                name: np.concatenate([part[first:end], next_obs[name][end - 1 : end]]) for name, part in obs.items()
            }
            masks = allowed[first : end + 1].copy()
            masks[-1] |= ending is not None  # that slot holds the next episode's
            practised = ending.practised if ending else env in self.practising
            earlier_steps = 0 if is_first[first] and not practised else max(length - (end - first), not is_first[first])
            steps = actions[first:end], seen, masks, rewards[first:end]
            yield Trace(seed, int(earlier_steps), *steps, ending, practised)
            if (approach := self.approaches.get((end - 1) * num_envs + env)) and len(approach.actions):
                yield approach
