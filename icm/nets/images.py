"""A convolutional encoder sized to fit its image."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.compiler import is_exporting

from icm.config.settings import Convolution, PolicySettings
from icm.envs.spaces.actions import UNBOUNDED
from icm.envs.spaces.observations import Leaf, ObservationLayout
from icm.errors import InputError
from icm.system.devices import has_bfloat16

FILTERS = 32
SMALLEST_MAP = 6  # halving stops here
LARGE_SIDE = 64  # from here, the layers are fine, or else the first shrinks by 4
MIDDLE_SIDE = 32  # from here, the first shrinks by 3
FINE_MAP = 32  # about what the first of the fine layers leaves of a side
FLAT_VARIANCE = 1e-3  # standardising does not blow up a picture with less than this
MAX_WEIGHTS = 10**9  # of the dense layer; with Adam, that is 16 GB
ACTIVATIONS = {"relu": nn.ReLU, "elu": nn.ELU}


class Brightness(nn.Module):
    """Pixels as floats in [0, 1], where their space has bounds."""

    def __init__(self, leaf: Leaf) -> None:
        super().__init__()
        low, high = 0.0, 1.0
        if isinstance(leaf.space, spaces.Box):
            bounds = float(np.min(leaf.space.low)), float(np.max(leaf.space.high))
            low, high = bounds if 0 < bounds[1] - bounds[0] < UNBOUNDED else (low, high)
        self.low, self.span = low, high - low

    def forward(self, image: Tensor) -> Tensor:
        if image.dtype == torch.uint8 and image.is_cpu and not is_exporting():  # NumPy converts far faster
            values = torch.from_numpy(image.numpy().astype(np.float32))
        else:
            values = image.to(torch.float32, copy=True)
        return (values.sub_(self.low) if self.low else values).div_(self.span)


class Centering(nn.Module):
    """Subtracts the mean picture of the first batch that is learned from, and divides by its standard deviation.

    Pictures of one task are mostly alike. Without this, so are their features (Burda et al., 2018).
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("scale", torch.ones(()))
        self._is_set = False

    def forward(self, rows: Tensor) -> Tensor:
        if self.training and not self._is_set:
            self.mean.copy_(rows.mean(0))
            self.scale.copy_((rows.var(correction=0) + FLAT_VARIANCE).rsqrt())
            self._is_set = True
        return rows.sub_(self.mean).mul_(self.scale)

    def get_extra_state(self) -> dict[str, bool]:
        return {"is_set": self._is_set}

    def set_extra_state(self, state: dict[str, bool]) -> None:
        self._is_set = state["is_set"]


class Pixels(Brightness):
    """The input of the convolutions. It lies channels last in memory, where the CPU's routines are fastest."""

    def __init__(self, leaf: Leaf, frames: int, settings: PolicySettings) -> None:
        super().__init__(leaf)
        channels, height, width = leaf.image_shape
        self.standardized = settings.standardize_images
        self.centering = Centering((height, width, channels * frames)) if settings.center_images else None

    def forward(self, image: Tensor) -> Tensor:
        if is_exporting() or image.shape[1] == 1:
            rows = image.permute(0, 2, 3, 1)
        else:  # several times faster than `contiguous`, for so few channels
            rows = torch.stack(image.unbind(1), dim=3)
        rows = super().forward(rows)
        if self.standardized:
            rows = nn.functional.layer_norm(rows, rows.shape[1:], eps=FLAT_VARIANCE)
        return (self.centering(rows) if self.centering else rows).permute(0, 3, 1, 2)


class ImageLayers(nn.Sequential):
    """Only while they are trained do they work in bfloat16. So an agent acts alike on every machine."""

    def __init__(self, pixels: Pixels, bfloat16: bool | str) -> None:
        super().__init__(pixels)
        self._bfloat16 = bfloat16

    def forward(self, image: Tensor) -> Tensor:
        wanted = self.training and self._bfloat16
        if not (image.is_cpu and has_bfloat16() if wanted == "auto" else wanted):
            return super().forward(image)
        with torch.autocast(image.device.type, torch.bfloat16, cache_enabled=False):  # a CUDA graph allows no cache
            return super().forward(image).float()


class GreyConvolution(nn.Conv2d):
    """With one channel, the CPU's routine for the gradient is six times slower. So blocks of pixels become channels."""

    def forward(self, image: Tensor) -> Tensor:
        block = self.stride[0]
        if is_exporting() or not (image.is_cpu and self.training):
            return super().forward(image)
        blocks = image[:, 0].unfold(1, block, block).unfold(2, block, block).flatten(3).permute(0, 3, 1, 2)
        return nn.functional.conv2d(blocks, nn.functional.pixel_unshuffle(self.weight, block), self.bias)


def _is_fine(height: int, width: int, settings: PolicySettings) -> bool:
    return settings.fine_images and settings.convolutions == "auto" and min(height, width) >= LARGE_SIDE


def reads_finely(layout: ObservationLayout, settings: PolicySettings) -> bool:
    """Whether any of its pictures gets the fine layers."""
    return not settings.encoder and any(_is_fine(*leaf.image_shape[1:], settings) for leaf in layout.images)


def convolution_plan(height: int, width: int, settings: PolicySettings) -> Sequence[Convolution]:
    if settings.convolutions and settings.convolutions != "auto":
        return settings.convolutions
    plan = []
    side = max(height, width)
    if _is_fine(height, width, settings):
        stride = min(round(side / FINE_MAP), 4)
        plan += [
            Convolution(filters=FILTERS, kernel=2 * stride, stride=stride),
            Convolution(filters=3 * FILTERS // 2, kernel=4, stride=2),
            Convolution(filters=2 * FILTERS, kernel=3, stride=2),
        ]
        for layer in plan:
            side = (side - layer.kernel) // layer.stride + 1
    elif min(height, width) >= LARGE_SIDE:
        plan.append(Convolution(filters=FILTERS // 2, kernel=8, stride=4))
        side = side // 4 - 1
    elif min(height, width) >= MIDDLE_SIDE and settings.convolutions == "auto":
        plan += [
            Convolution(filters=FILTERS // 2, kernel=6, stride=3),
            Convolution(filters=FILTERS, kernel=3, stride=2),
        ]
        side = (side // 3 - 2) // 2
    elif side <= 2 * SMALLEST_MAP:
        plan.append(Convolution(filters=FILTERS // 2, kernel=3, padding=1))
    filters = max([FILTERS, *(layer.filters for layer in plan)])
    while side > SMALLEST_MAP:
        plan.append(Convolution(filters=filters, kernel=3, stride=2, padding=1))
        side = math.ceil(side / 2)
    return plan


def image_encoder(leaf: Leaf, frames: int, settings: PolicySettings) -> tuple[nn.Sequential, int]:
    """The layers, and how many outputs they have."""
    channels, height, width = leaf.image_shape
    channels, activation = channels * frames, ACTIVATIONS[settings.image_activation]
    layers = ImageLayers(Pixels(leaf, frames, settings), settings.bfloat16)
    for number, step in enumerate(convolution_plan(height, width, settings), 1):
        if step.kernel > min(height, width) + 2 * step.padding:
            raise InputError(
                f"policy.convolutions: layer {number} has a kernel of {step.kernel}, but only {height}x{width} is "
                f"left of '{leaf.name}' by then. Use fewer layers, or smaller strides."
            )
        in_blocks = channels == 1 and step.stride > 1 and not (step.kernel % step.stride or step.padding)
        layers.append(
            (GreyConvolution if in_blocks else nn.Conv2d)(
                channels, step.filters, step.kernel, step.stride, step.padding
            )
        )
        layers.append(activation(inplace=True))
        height, width = ((side + 2 * step.padding - step.kernel) // step.stride + 1 for side in (height, width))
        channels = step.filters
    if channels * height * width * (settings.image_features or 1) > MAX_WEIGHTS:
        raise InputError(
            f"policy.convolutions leave {channels * height * width:,} values of '{leaf.name}', which is too many "
            "for the dense layer. Add a layer with a stride, or use fewer filters."
        )
    layers.append(nn.Flatten())
    if settings.image_features:
        layers.extend([nn.Linear(channels * height * width, settings.image_features), activation(inplace=True)])
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.orthogonal_(layer.weight, math.sqrt(2))
            nn.init.zeros_(layer.get_parameter("bias"))
    return layers, settings.image_features or channels * height * width
