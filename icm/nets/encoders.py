"""From a normalised observation to the features that dense layers read."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from icm.config.settings import Component, PolicySettings
from icm.envs.observations import Leaf, ObservationLayout
from icm.envs.trees import categories
from icm.errors import InputError, one_line
from icm.imports import import_callable
from icm.nets.dense import Features, Width
from icm.nets.images import Brightness, image_encoder
from icm.storage import Observations


class Encoder(nn.Module):
    """Vectors pass through, categories become one-hot, and each image gets convolutions.

    With `image_features` None, images are only flattened, and the encoder has no weights.
    """

    first_positions: Tensor

    def __init__(self, layout: ObservationLayout, image_features: int | None) -> None:
        super().__init__()
        self._image_parts = [leaf.part for leaf in layout.images]
        self.images = nn.ModuleList(
            image_encoder(leaf, layout.frames, image_features)
            if image_features
            else nn.Sequential(Brightness(leaf), nn.Flatten())
            for leaf in layout.images
        )
        pixels = sum(image_features or int(np.prod(layout.parts[part][0])) for part in self._image_parts)
        counts = torch.from_numpy(layout.code_counts)
        self.width = Width(layout.vector_size + pixels, int(counts.sum()))
        self.register_buffer("first_positions", counts.cumsum(0) - counts, persistent=False)

    def forward(self, obs: Observations) -> Features:
        hot = obs["codes"] + self.first_positions if "codes" in obs else None
        blocks = [obs["vector"]] if "vector" in obs else []
        blocks += [encode(obs[part]) for part, encode in zip(self._image_parts, self.images, strict=True)]
        if not blocks:
            return Features(obs["codes"][:, :0].float(), hot)
        return Features(blocks[0] if len(blocks) == 1 else torch.cat(blocks, dim=1), hot)


class CustomEncoder(nn.Module):
    """The user's module, built as `Module(space, **kwargs)`, where `space` describes what it will be given.

    That is float32 with a batch axis: a tensor, or a dict by leaf name for a Dict or Tuple observation.
    """

    def __init__(self, layout: ObservationLayout, component: Component) -> None:
        super().__init__()
        self._layout = layout
        self._brightness = {leaf.name: Brightness(leaf) for leaf in layout.images}
        self._nested = layout.leaves[0].path != ()
        blank = {name: torch.from_numpy(np.zeros((2, *shape), dtype)) for name, (shape, dtype) in layout.parts.items()}
        boxes: dict[str, spaces.Space] = {
            leaf.name: spaces.Box(-np.inf, np.inf, self._unpack(blank, leaf).shape[1:]) for leaf in layout.leaves
        }
        build = import_callable(component.id)
        try:
            self.module = build(spaces.Dict(boxes) if self._nested else boxes["obs"], **component.kwargs)
            with torch.no_grad():
                sample = self.eval().forward(blank).dense
        except Exception as error:
            raise InputError(
                f"policy.encoder {component.id} failed with {one_line(error)}. It must be a torch module that is "
                "built from (observation_space, **kwargs) and maps a batch of observations to features."
            ) from error
        if not isinstance(self.module, nn.Module) or not isinstance(sample, Tensor) or sample.ndim != 2:
            raise InputError(f"policy.encoder {component.id} must be a torch module that returns [batch, features].")
        self.width = Width(sample.shape[1])

    def forward(self, obs: Observations) -> Features:
        given = {leaf.name: self._unpack(obs, leaf) for leaf in self._layout.leaves}
        return Features(self.module(given if self._nested else given["obs"]))

    def _unpack(self, obs: Observations, leaf: Leaf) -> Tensor:
        if leaf.kind == "image":
            return self._brightness[leaf.name](obs[leaf.part])
        frames = self._layout.frames
        values = obs[leaf.part].unflatten(1, (frames, -1))[..., leaf.columns]
        values = values.reshape(-1, *([frames] if frames > 1 else []), *leaf.shape)
        if leaf.kind == "categories":
            return nn.functional.one_hot(values.long(), int(categories(leaf.space)[1].max())).float()
        return values


def build_encoder(layout: ObservationLayout, settings: PolicySettings) -> Encoder | CustomEncoder:
    return CustomEncoder(layout, settings.encoder) if settings.encoder else Encoder(layout, settings.image_features)
