"""From a normalised observation to the features that dense layers read."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from icm.config.secret_values import require_supplied
from icm.config.settings import Component, PolicySettings
from icm.envs.spaces.observations import ObservationLayout
from icm.errors import InputError, one_line
from icm.nets.dense import Features, Width
from icm.nets.grids import GridEncoder, is_grid
from icm.nets.images import Brightness, image_encoder, reads_finely
from icm.nets.unpacking import Unpacker
from icm.nets.views import columns_of
from icm.rollout.storage import Observations
from icm.system.imports import import_callable

FEWEST_GRID_CELLS = 32


def zero_is_absent(layout: ObservationLayout, settings: PolicySettings) -> bool:
    return _has_many_codes(layout) if settings.zero_is_absent == "auto" else settings.zero_is_absent


def hidden_sizes(layout: ObservationLayout, settings: PolicySettings) -> tuple[int, ...]:
    if settings.hidden != "auto":
        return settings.hidden
    if reads_finely(layout, settings):
        return (256,)
    return (128, 128) if _has_many_codes(layout) or settings.activation == "relu" else (64, 64)


def _has_many_codes(layout: ObservationLayout) -> bool:
    return len(layout.code_counts) >= FEWEST_GRID_CELLS


def _centred_columns(layout: ObservationLayout) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Of `vector` and of `codes`. Read as they are given too, maps would let each level be learned by heart."""
    size = layout.given.vector_size
    columns = sorted(
        {int(column) for one in layout.readings.maps for column in (*one.columns.flat, *one.marker_columns.flat)}
    )
    return tuple(column for column in columns if column < size), tuple(
        column - size for column in columns if column >= size
    )


class Encoder(nn.Module):
    """Vectors pass through, categories become one-hot, and each image gets convolutions, as grids may.

    Without `settings`, images are only flattened, and the encoder has no weights.
    """

    first_positions: Tensor
    other_codes: Tensor

    def __init__(self, layout: ObservationLayout, settings: PolicySettings | None) -> None:
        super().__init__()
        self._image_parts = [leaf.part for leaf in layout.images]
        built = [
            image_encoder(leaf, layout.frames, settings)
            if settings
            else (nn.Sequential(Brightness(leaf), nn.Flatten()), math.prod(leaf.image_shape) * layout.frames)
            for leaf in layout.images
        ]
        self.images = nn.ModuleList(layers for layers, _ in built)
        pixels = sum(outputs for _, outputs in built)
        grids = [leaf for leaf in layout.leaves if settings and settings.grid_convolutions and is_grid(leaf)]
        self.grids = nn.ModuleList(built_grids := [GridEncoder(leaf, layout.frames) for leaf in grids])
        pixels += sum(grid.size for grid in built_grids)
        in_no_grid = torch.ones(layout.frames, len(layout.code_counts) // layout.frames, dtype=torch.bool)
        for leaf in grids:
            in_no_grid[:, leaf.columns] = False
        self.register_buffer("other_codes", in_no_grid.flatten().nonzero()[:, 0], persistent=False)
        counts = torch.from_numpy(layout.code_counts)[self.other_codes]
        firsts, self.code_counts = counts.cumsum(0) - counts, counts.numpy()  # of those in no grid
        absent = tuple(firsts.tolist()) if settings and zero_is_absent(layout, settings) else ()
        unread, codes = _centred_columns(layout) if settings and settings.centred_maps else ((), ())
        absent += tuple(int(firsts[code]) + value for code in codes for value in range(counts[code]))
        self.width = Width(layout.vector_size + pixels, int(counts.sum()), absent, unread)
        self.register_buffer("first_positions", firsts, persistent=False)

    def forward(self, obs: Observations, with_grids: bool = True) -> Features:
        blocks, hot = [obs["vector"]] if "vector" in obs else [], None
        if self.width.one_hot:
            codes = columns_of(obs["codes"], self.other_codes) if self.grids else obs["codes"]
            hot = codes.to(torch.int64, copy=True).add_(self.first_positions)
        blocks += [encode(obs["codes"]) for encode in self.grids if with_grids]
        blocks += [encode(obs[part]) for part, encode in zip(self._image_parts, self.images, strict=True)]
        if not blocks:
            return Features(obs["codes"][:, :0].float(), hot)
        return Features(blocks[0] if len(blocks) == 1 else torch.cat(blocks, dim=1), hot)


class CustomEncoder(nn.Module):
    """The user's module, built as `Module(space, **kwargs)`, where `space` describes what it will be given."""

    def __init__(self, layout: ObservationLayout, component: Component) -> None:
        super().__init__()
        self.unpack = Unpacker(layout)
        require_supplied(component.kwargs, "policy.encoder.kwargs")
        build, given = import_callable(component.id), " ".join(str(self.unpack.space).split())[:200]
        try:
            self.module = build(self.unpack.space, **component.kwargs)
            with torch.no_grad():
                sample = self.eval().forward(self.unpack.blank).dense
        except Exception as error:
            raise InputError(
                f"policy.encoder {component.id} failed with {one_line(error)}, on {given}. It must be a torch module "
                "that is built from (observation_space, **kwargs) and maps a batch of observations to features."
            ) from error
        if not isinstance(self.module, nn.Module) or not isinstance(sample, Tensor) or sample.ndim != 2:
            raise InputError(
                f"policy.encoder {component.id} must be a torch module that returns [batch, features], "
                f"also for {given}."
            )
        self.width, self.code_counts = Width(sample.shape[1]), np.zeros(0, np.int64)

    def forward(self, obs: Observations) -> Features:
        return Features(self.module(self.unpack(obs)))


def build_encoder(layout: ObservationLayout, settings: PolicySettings) -> Encoder | CustomEncoder:
    if settings.encoder:
        return CustomEncoder(layout, settings.encoder)
    return Encoder(layout, settings)
