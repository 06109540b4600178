"""Standardising observations as they are read. The storage keeps them raw."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from icm.envs.spaces.observations import ObservationLayout
from icm.maths.normalize import LIMIT, RunningMoments
from icm.rollout.storage import Observations


class ObservationNormalizer(nn.Module):
    """clip((vector - shift) * scale, -limit, limit), with statistics that change only in `update`.

    With `relative_goal`, the desired goal is first taken from the achieved one, so that what is learned holds anywhere.
    """

    shift: Tensor
    scale: Tensor
    limit: Tensor
    origins: Tensor  # for each column, the one that is taken from it, or -1

    def __init__(self, layout: ObservationLayout, enabled: bool) -> None:
        super().__init__()
        self._columns = torch.from_numpy(layout.measured_columns) & enabled
        self.active = bool(self._columns.any())
        self.moments = RunningMoments(layout.vector_size)
        self.register_buffer("shift", torch.zeros(layout.vector_size))
        self.register_buffer("scale", torch.ones(layout.vector_size))
        self.register_buffer("limit", torch.where(self._columns, LIMIT, torch.inf), persistent=False)
        self.register_buffer("origins", torch.from_numpy(_goal_origins(layout)), persistent=False)
        self.relative_goal = False

    def forward(self, obs: Observations, columns: Tensor | None = None) -> Observations:
        """`columns` says which of the whole vector's columns `obs` holds, if not all."""
        if not self.active or "vector" not in obs:
            return obs
        shift, scale, limit = self.shift, self.scale, self.limit
        if columns is not None:
            shift, scale, limit = shift[columns], scale[columns], limit[columns]
        return obs | {"vector": ((self._relative(obs["vector"]) - shift) * scale).clamp(-limit, limit)}

    def table(self) -> np.ndarray:
        """A copy for the kernels, with the rows shift, scale, limit and origins."""
        origins = self.origins.numpy() if self.relative_goal else np.full(len(self.origins), -1)
        return np.array([self.shift.numpy(), self.scale.numpy(), self.limit.numpy(), origins], np.float32)

    def update(self, obs: Observations) -> None:
        if self.active:
            self.moments.update(self._relative(obs["vector"]))
            self.shift.copy_(torch.where(self._columns, self.moments.mean, 0.0))
            self.scale.copy_(torch.where(self._columns, 1 / self.moments.std, 1.0))

    @contextmanager
    def held_until_done_with(self, obs: Observations) -> Iterator[None]:
        """The statistics stay as they were while acting, and take `obs` in afterwards; or first, if there are none."""
        is_empty = self.moments.count == 0
        if is_empty:
            self.update(obs)
        yield
        if not is_empty:
            self.update(obs)

    def get_extra_state(self) -> dict[str, Any]:
        return self.moments.state_dict()

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.moments.load_state_dict(state)

    def _relative(self, vector: Tensor) -> Tensor:
        if not self.relative_goal:
            return vector
        origins = self.origins.to(vector.device)
        return vector - vector.index_select(1, origins.clamp(min=0)) * (origins >= 0)


def _goal_origins(layout: ObservationLayout) -> np.ndarray:
    columns = np.arange(layout.vector_size).reshape(layout.frames, -1)
    origins = np.full_like(columns, -1)
    if (goals := layout.goals) and goals.desired.kind == "vector":
        origins[:, goals.desired.columns] = columns[:, goals.achieved.columns]
    return origins.ravel()
