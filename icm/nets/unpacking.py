"""Observations in the form that the user's own torch modules get them."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from icm.envs.spaces.observations import Leaf, ObservationLayout
from icm.envs.spaces.trees import categories
from icm.nets.images import Brightness
from icm.rollout.storage import Observations


class Unpacker:
    """Gives float32 with a batch axis: a tensor, or a dict by leaf name for a Dict or Tuple observation.

    `space` describes one row of that, and `blank` is a packed batch to try a module on.
    """

    def __init__(self, layout: ObservationLayout) -> None:
        self._layout = layout
        self._brightness = {leaf.name: Brightness(leaf) for leaf in layout.images}
        self._nested = layout.leaves[0].path != ()
        self.blank = {
            name: torch.from_numpy(np.zeros((2, *shape), dtype)) for name, (shape, dtype) in layout.parts.items()
        }
        boxes: dict[str, spaces.Space] = {
            leaf.name: spaces.Box(-np.inf, np.inf, self._unpack(self.blank, leaf).shape[1:]) for leaf in layout.leaves
        }
        self.space = spaces.Dict(boxes) if self._nested else boxes["obs"]

    def __call__(self, obs: Observations) -> Tensor | dict[str, Tensor]:
        given = {leaf.name: self._unpack(obs, leaf) for leaf in self._layout.leaves}
        return given if self._nested else given["obs"]

    def _unpack(self, obs: Observations, leaf: Leaf) -> Tensor:
        if leaf.kind == "image":
            return self._brightness[leaf.name](obs[leaf.part])
        frames = self._layout.frames
        values = obs[leaf.part].unflatten(1, (frames, -1))[..., leaf.columns]
        values = values.reshape(-1, *([frames] if frames > 1 else []), *leaf.shape)
        if leaf.kind == "categories":
            return nn.functional.one_hot(values.long(), int(categories(leaf.space)[1].max())).float()
        return values
