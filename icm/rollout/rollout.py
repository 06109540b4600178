"""One collected rollout as a value, which is all that bonuses and losses read."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from icm.envs.stepping.episodes import Ending
from icm.rollout.storage import Fields, Observations


@dataclass(frozen=True)
class Rollout:
    """`fields` are the storage's own, over [time, env]. The rest have a row per step: row = step * envs + env."""

    fields: Fields
    obs: Observations
    next_obs: Observations  # at an ending, the true final observation
    action: Tensor
    weight: Tensor  # [rows, 1]: 0 where the step showed no observation, and 1 elsewhere
    endings: dict[int, Ending]  # by row
    env_steps: int  # every call of `step` that it took: the rows, and those spent on starts
    later_endings: Sequence[tuple[int, Ending]] = ()  # each with its env, in steps that came after the env's last row

    @property
    def is_first(self) -> Tensor:
        """[time, env]: where an episode starts."""
        return self.fields.masks[:-1, :, 0] == 0
