"""Many observations or actions at once, as other people's code holds them: each leaf an array with leading axes."""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, Space

from icm.envs.spaces.actions import ActionLayout, ActionLeaf, box_scaling
from icm.envs.spaces.observations import BadObservation, Leaf, ObservationLayout, Packed
from icm.envs.spaces.trees import KeyPath, assemble, categories, pick


class BadBatch(ValueError):
    """A batch that its space rules out."""


def as_array(values: Any) -> np.ndarray:
    return values.numpy(force=True) if hasattr(values, "detach") else np.asarray(values)


def leading_axes(layout: ObservationLayout, obs: Any) -> tuple[int, ...]:
    """Empty for a single observation."""
    leaf = layout.leaves[0]
    if leaf.kind == "words":
        return _texts(obs, leaf).shape
    shape = _leaf_of(obs, leaf.path, f"observation '{leaf.name}'").shape
    return shape[: max(len(shape) - len(leaf.shape), 0)]


def pack_observations(layout: ObservationLayout, obs: Any, axes: tuple[int, ...]) -> Packed:
    """What `layout.pack` gives, with a row for each observation."""
    first = layout.leaves[0]
    is_plain = type(obs) is np.ndarray and obs.dtype.kind == "f" and first.kind == "vector" and not first.path
    if is_plain and obs.shape == (*axes, *first.shape):  # the commonest case, in the fewest calls
        vector = obs.astype(np.float32).reshape(math.prod(axes), -1)
        if math.isfinite(np.vdot(vector, vector)):
            return {"vector": vector}
    blocks: dict[str, list[np.ndarray]] = {}
    for leaf in layout.leaves:
        name = f"observation '{leaf.name}'"
        values = _words(obs, leaf, axes) if leaf.kind == "words" else _rows(obs, leaf.path, leaf.space, axes, name)
        if leaf.kind == "image":
            values = values.reshape(-1, *leaf.shape).transpose(0, *(axis + 1 for axis in leaf.axes))
            values = values.reshape(-1, *leaf.image_shape)
        elif leaf.kind == "categories":
            values = _counted_from_zero(values, leaf.space, name)
        blocks.setdefault(leaf.part, []).append(values)
    return {
        part: np.concatenate(blocks[part], axis=1, dtype=dtype, casting="unsafe")
        for part, (_, dtype) in layout.given.parts.items()
    }


def encode_actions(layout: ActionLayout, actions: Any, axes: tuple[int, ...]) -> np.ndarray:
    """The inverse of `layout.decode`, with a row for each action."""
    rows = np.zeros((math.prod(axes), layout.size), np.float32)
    for leaf in layout.leaves:
        name = f"action '{leaf.name}'"
        values = _rows(actions, leaf.path, leaf.space, axes, name)
        if leaf.continuous:
            centre, radius, low, high = box_scaling(leaf.space)
            rows[:, leaf.columns] = (values.clip(low, high) - centre) / np.where(radius > 0, radius, 1)
        else:
            rows[:, leaf.columns] = _counted_from_zero(values, leaf.space, name)
    return rows


def decode_actions(layout: ActionLayout, rows: np.ndarray) -> Any:
    """The space's nesting, with the rows along the first axis of each leaf."""
    if type(layout.space) is Discrete and not layout.space.start:
        return rows[:, 0].astype(layout.space.dtype)
    return assemble(layout.space, (_decoded(leaf, rows[:, leaf.columns]) for leaf in layout.leaves))


def _decoded(leaf: ActionLeaf, values: np.ndarray) -> np.ndarray:
    """What `layout.decode` gives, to the last bit."""
    space = leaf.space
    if leaf.continuous:
        centre, radius, low, high = leaf.scaling
        values = np.minimum(np.maximum(centre + radius * values, low), high)
        values = values if np.dtype(space.dtype).kind == "f" else values.round()
    else:
        values = values.astype(np.int64) + leaf.first_values
    return values.astype(space.dtype).reshape(len(values), *(space.shape or ()))


def read_rows(batch: Any, leaves: dict[KeyPath, Space], axes: tuple[int, ...], name: str) -> np.ndarray:
    """Some leaves side by side, with a row for each item of the batch."""
    return np.concatenate([_rows(batch, path, space, axes, name) for path, space in leaves.items()], axis=1)


def _texts(batch: Any, leaf: Leaf) -> np.ndarray:
    try:
        return np.array(pick(batch, leaf.path), object)
    except (LookupError, TypeError, ValueError):
        raise BadBatch(f"observation '{leaf.name}' is missing") from None


def _words(batch: Any, leaf: Leaf, axes: tuple[int, ...]) -> np.ndarray:
    if (texts := _texts(batch, leaf)).size != math.prod(axes):
        raise BadBatch(f"observation '{leaf.name}' has {texts.size} text(s), where {math.prod(axes)} are needed")
    try:
        return np.array([leaf.words(text) for text in texts.flat])
    except BadObservation as error:
        raise BadBatch(error) from None


def _leaf_of(batch: Any, path: KeyPath, name: str) -> np.ndarray:
    try:
        values = as_array(pick(batch, path))
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise BadBatch(f"{name} is missing, or is not one array ({error})") from None
    if values.dtype.kind not in "biuf":
        raise BadBatch(f"{name} is not made of numbers")
    return values


def _rows(batch: Any, path: KeyPath, space: Space, axes: tuple[int, ...], name: str) -> np.ndarray:
    values, wanted = _leaf_of(batch, path, name), (*axes, *(space.shape or ()))
    if [size for size in values.shape if size != 1] != [size for size in wanted if size != 1]:
        raise BadBatch(f"{name} has shape {values.shape}, where {wanted} is needed")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise BadBatch(f"{name} is not finite")
    return values.reshape(math.prod(axes), -1)


def _counted_from_zero(values: np.ndarray, space: Space, name: str) -> np.ndarray:
    first, count = categories(space)
    codes = values.astype(np.int64) - first
    if (wrong := (codes < 0) | (codes >= count) | (codes + first != values)).any():
        column = int(wrong.any(0).argmax())
        raise BadBatch(
            f"{name} holds {values[wrong[:, column], column][0]}, which is not one of its whole numbers from "
            f"{first[column]} to {first[column] + count[column] - 1}"
        )
    return codes
