"""A convolutional encoder sized to fit its image."""

import math

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from icm.envs.actions import UNBOUNDED
from icm.envs.observations import Leaf

FILTERS = 32
SMALLEST_MAP = 6  # halving stops here
LARGE_SIDE = 64  # from here, the first layer shrinks by 4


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
        return (image.float() - self.low) / self.span if self.low else image.float() / self.span


def convolution_plan(height: int, width: int) -> list[tuple[int, int, int, int]]:
    """(filters, kernel, stride, padding) of each layer."""
    plan = []
    side = max(height, width)
    if min(height, width) >= LARGE_SIDE:
        plan.append((FILTERS // 2, 8, 4, 0))
        side = side // 4 - 1
    elif side <= 2 * SMALLEST_MAP:
        plan.append((FILTERS // 2, 3, 1, 1))
    while side > SMALLEST_MAP:
        plan.append((FILTERS, 3, 2, 1))
        side = math.ceil(side / 2)
    return plan


def image_encoder(leaf: Leaf, frames: int, outputs: int) -> nn.Sequential:
    channels, height, width = leaf.image_shape
    channels *= frames
    blank = torch.zeros(1, channels, height, width)
    layers = nn.Sequential(Brightness(leaf))
    for filters, kernel, stride, padding in convolution_plan(height, width):
        layers.extend([nn.Conv2d(channels, filters, kernel, stride, padding), nn.ReLU()])
        channels = filters
    layers.extend([nn.Flatten(), nn.Linear(layers(blank).numel(), outputs), nn.ReLU()])
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.orthogonal_(layer.weight, math.sqrt(2))
            nn.init.zeros_(layer.get_parameter("bias"))
    return layers
