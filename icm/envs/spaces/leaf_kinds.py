"""Deciding how each leaf of an observation space is read. `env.obs_kinds` overrules these guesses."""

import math

import numpy as np
from gymnasium import Space, spaces

MAX_GRID_VALUES = 32  # an integer grid with more values per cell than this holds amounts, not categories
MAX_GRID_CELLS = 4096
MAX_TABLE_CELLS = 2**15  # past this, a dense layer over all of them is too large
BRIGHTNESS_RANGES = ((0, 1), (-1, 1), (0, 255))


def image_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The order that puts height and width last. All other axes (colour, frames) become channels."""
    axes = tuple(range(len(shape)))
    channels_last = len(shape) >= 3 and shape[-1] < shape[-3]
    return (*axes[:-3], axes[-1], axes[-3], axes[-2]) if channels_last else axes


def guess_kind(space: Space) -> str:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return "categories"
    if isinstance(space, spaces.MultiBinary):
        return "flags"
    if not isinstance(space, spaces.Box) or space.low.size == 0:
        return "ignore"
    whole = not np.issubdtype(space.dtype, np.floating)
    low, high = float(space.low.min()), float(space.high.max())
    small = math.prod(space.shape) <= MAX_GRID_CELLS
    if whole and small and (low, high) == (0, 1):
        return "flags"
    if len(space.shape) < 2:
        return "vector"
    if whole and small and high - low < MAX_GRID_VALUES:
        return "categories"
    side = min(space.shape[axis] for axis in image_axes(space.shape)[-2:])
    # A small matrix is more often a table of features than a picture, unless its type says pixels.
    pixels = space.dtype == np.uint8 and high == 255
    smallest_side = {(True, True): 2, (True, False): 5, (False, True): 5, (False, False): 32}
    large_enough = side >= smallest_side[pixels, len(space.shape) > 2]
    return "image" if large_enough and (pixels or _looks_like_a_picture(space)) else "vector"


def _looks_like_a_picture(space: spaces.Box) -> bool:
    """A table of measurements must be standardised cell by cell, and its neighbouring cells have little in common."""
    *channels, height, width = (space.shape[axis] for axis in image_axes(space.shape))
    large = min(height, width) >= 32
    coloured = math.prod(channels) in (1, 3, 4)
    brightness = any((space.low == low).all() and (space.high == high).all() for low, high in BRIGHTNESS_RANGES)
    if brightness:
        return large or coloured or height == width or space.shape[-1] == space.shape[-2]
    camera = channels == [3] or (bool(channels) and coloured and height == width)
    return space.low.size > MAX_TABLE_CELLS or (large and camera)


def may_be_a_map(space: Space) -> bool:
    """Planes of flags are often declared as floats. A picture so small does as well without convolutions."""
    if not (isinstance(space, spaces.Box) and space.dtype.kind == "f" and len(space.shape) == 3):
        return False
    is_small = space.low.size <= MAX_GRID_CELLS and sorted(space.shape)[1] >= 5 and max(space.shape) < 32
    return is_small and bool((space.low == 0).all() and (space.high == 1).all())


def possible_kinds(space: Space) -> list[str]:
    if isinstance(space, spaces.Text):
        return ["words", "ignore"]
    if guess_kind(space) == "ignore":
        return ["ignore"]
    kinds = ["vector", "flags", "ignore"]
    if not isinstance(space, spaces.Box) or (space.is_bounded() and space.low.dtype.kind != "f"):
        kinds.append("categories")
    if isinstance(space, spaces.Box | spaces.MultiBinary) and len(space.shape) >= 2:
        kinds.append("image")
    return kinds
