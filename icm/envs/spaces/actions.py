"""Any action as one float32 row: an index for each categorical choice, and then the continuous values.

Continuous values are in the policy's units, in which a bounded range is [-1, 1].
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from icm.envs.spaces.trees import KeyPath, assemble, categories, leaf_name, leaves, pick
from icm.errors import InputError

UNBOUNDED = 1e18  # a bound beyond this, such as the largest float32, stands for none
MAX_CHOICES = 1_000_000
FEW_VALUES = 3  # up to which Python decodes an action sooner than NumPy does
_FLAGS_ADVICE = "Give a 0 or a 1 for each choice, not the numbers of the legal actions"


class BadMask(ValueError):
    """An action mask that does not fit the action space."""


class NotFlags(BadMask):
    """One with other values than 0 and 1, which could mean several things."""


@dataclass(frozen=True)
class ActionLeaf:
    name: str
    path: KeyPath
    space: Space
    columns: slice

    @property
    def continuous(self) -> bool:
        return isinstance(self.space, spaces.Box)

    @cached_property
    def scaling(self) -> tuple[np.ndarray, ...]:
        """`box_scaling`, in the type to compute in: NumPy is quickest when it has none to convert."""
        dtype = np.float32 if self.space.dtype == np.float32 else np.float64
        return tuple(part.astype(dtype) for part in box_scaling(self.space))

    @cached_property
    def first_values(self) -> np.ndarray:
        return categories(self.space)[0]


def box_scaling(box: Space) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """(centre, radius, low, high), flattened: the environment gets clip(centre + radius * a, low, high)."""
    assert isinstance(box, spaces.Box)
    low, high = box.low.astype(np.float64).ravel(), box.high.astype(np.float64).ravel()
    has_low, has_high = low > -UNBOUNDED, high < UNBOUNDED
    # A missing bound is imagined 2 away from the other, or at +-1, so that the radius is 1.
    bottom = np.where(has_low, low, np.where(has_high, high - 2, -1))
    top = np.where(has_high, high, bottom + 2)
    return (top + bottom) / 2, (top - bottom) / 2, low, high


class ActionLayout:
    def __init__(self, space: Space) -> None:
        self.space, self.description = space, " ".join(str(space).split())  # the space may be changed in place
        found = list(leaves(space))
        for path, leaf in found:
            if not isinstance(leaf, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
                raise InputError(
                    f"The action '{leaf_name(path, 'action')}' is a {type(leaf).__name__} space. Actions can be "
                    "Discrete, MultiDiscrete, MultiBinary or Box, alone or in a Dict or Tuple."
                )
        self.choices = [
            int(count) for _, leaf in found if not isinstance(leaf, spaces.Box) for count in categories(leaf)[1]
        ]
        self.num_choices = sum(self.choices)
        self.leaves: list[ActionLeaf] = []
        next_column = {False: 0, True: len(self.choices)}
        for path, leaf in found:
            continuous = isinstance(leaf, spaces.Box)
            start = next_column[continuous]
            next_column[continuous] += math.prod(leaf.shape or ())
            self.leaves.append(ActionLeaf(leaf_name(path, "action"), path, leaf, slice(start, next_column[continuous])))
        self.size = next_column[True]
        self.num_continuous = self.size - len(self.choices)
        if self.size == 0 or self.num_choices > MAX_CHOICES:
            raise InputError(f"The action space {space} must offer between 1 and {MAX_CHOICES:,} choices.")
        decoders = [_decoder(leaf, self.size) for leaf in self.leaves]
        self.decode: Callable[[np.ndarray], Any] = (
            decoders[0] if self.leaves[0].path == () else lambda row: assemble(space, (f(row) for f in decoders))
        )

    @property
    def continuous_limits(self) -> np.ndarray:
        """[2, num_continuous]: where the environment's bounds lie in the policy's units."""
        limits = np.zeros((2, self.size), np.float32)
        for leaf in self.leaves:
            if leaf.continuous:
                _, _, low, high = box_scaling(leaf.space)
                limits[0, leaf.columns] = np.where(low > -UNBOUNDED, -1, -np.inf)
                limits[1, leaf.columns] = np.where(high < UNBOUNDED, 1, np.inf)
        return limits[:, len(self.choices) :]

    def random_row(self, rng: np.random.Generator, allowed: np.ndarray | None) -> np.ndarray:
        scores = rng.random(self.num_choices) + (0 if allowed is None else allowed)
        segments = (scores[start:stop] for start, stop in pairwise(accumulate(self.choices, initial=0)))
        values = rng.uniform(-1, 1, self.num_continuous)
        return np.array([*(segment.argmax() for segment in segments), *values], np.float32)

    def permits(self, allowed: np.ndarray | None, row: np.ndarray) -> bool:
        if allowed is None:
            return True
        return bool(allowed[np.cumsum([0, *self.choices[:-1]]) + row[: len(self.choices)].astype(int)].all())

    def read_mask(self, mask: Any, source: str = "action_mask") -> np.ndarray:
        """One flag per choice, from a flat array or from the nesting that `space.sample(mask)` takes.

        Where a mask allows nothing, there is nothing to prefer, and so it rules nothing out.
        """
        try:
            nested = isinstance(mask, Mapping) or (
                isinstance(self.space, spaces.Tuple) and _flatten(mask).size != self.num_choices
            )
            if nested:
                allowed = np.concatenate([_leaf_mask(leaf, mask) for leaf in self.leaves if not leaf.continuous])
            else:
                allowed = _flags(self.space, _flatten(mask))
        except NotFlags as value:
            raise NotFlags(f"{source} holds {value}, which is no flag. {_FLAGS_ADVICE}") from None
        except (LookupError, TypeError, ValueError) as error:
            raise BadMask(f"{source} does not fit the action space {self.space}: {error}") from None
        if allowed.size != self.num_choices:
            raise BadMask(f"{source} has {allowed.size} entries for {self.num_choices} choices. {_FLAGS_ADVICE}")
        if len(self.choices) == 1:
            return allowed if allowed.any() else ~allowed
        any_allowed = np.logical_or.reduceat(allowed, np.cumsum([0, *self.choices[:-1]]))
        return allowed | np.repeat(~any_allowed, self.choices)


def _decoder(leaf: ActionLeaf, row_size: int) -> Callable[[np.ndarray], Any]:
    space, columns, shape, dtype = leaf.space, leaf.columns, leaf.space.shape or (), leaf.space.dtype
    if isinstance(space, spaces.Discrete):
        start, column = int(space.start), columns.start
        return lambda row: int(row.item(column)) + start
    if not isinstance(space, spaces.Box):
        starts = leaf.first_values
        return lambda row: (row[columns].astype(np.int64) + starts).astype(dtype).reshape(shape)
    whole, single = space.low.dtype.kind != "f", dtype == np.float32
    centre, radius, low, high = leaf.scaling
    rescaled, reshaped = centre.any() or (radius != 1).any(), len(shape) != 1
    if single and shape == (row_size,) and row_size <= FEW_VALUES and not centre.any() and (low == -high).all():
        return partial(_scaled_and_clipped, radius.tolist(), high.tolist())
    if single and shape == (row_size,) and not rescaled:
        return lambda row: np.minimum(np.maximum(row, low), high)

    def decode(row: np.ndarray) -> np.ndarray:
        values = centre + radius * row[columns] if rescaled else row[columns]
        values = np.minimum(np.maximum(values, low), high)
        if not single:
            values = (values.round() if whole else values).astype(dtype)
        return values.reshape(shape) if reshaped else values

    return decode


def _scaled_and_clipped(radii: list[float], limits: list[float], row: np.ndarray) -> np.ndarray:
    values = row.tolist()
    for place, limit in enumerate(limits):
        value = radii[place] * values[place]
        values[place] = limit if value > limit else -limit if value < -limit else value
    return np.array(values, np.float32)


def _flatten(mask: Any) -> np.ndarray:
    if isinstance(mask, tuple | list) and not all(np.isscalar(item) for item in mask):
        return np.concatenate([_flatten(item) for item in mask if item is not None])
    return np.ravel(mask)


def _flags(space: Space, flat: np.ndarray) -> np.ndarray:
    is_of_bits = isinstance(space, spaces.MultiBinary) and flat.size == math.prod(space.shape)
    if flat.dtype != bool and (others := (flat != 0) & (flat != 1) & ~((flat == 2) & is_of_bits)).any():
        raise NotFlags(flat[others][0])
    if is_of_bits:
        return np.stack([flat != 1, flat != 0], axis=1).ravel()  # Gymnasium: 0 or 1 fix a bit, 2 frees it
    return flat != 0


def _leaf_mask(leaf: ActionLeaf, mask: Any) -> np.ndarray:
    try:
        own = pick(mask, leaf.path)
    except (KeyError, TypeError):
        own = None
    return np.ones(categories(leaf.space)[1].sum(), bool) if own is None else _flags(leaf.space, _flatten(own))
