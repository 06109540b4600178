"""Nested Dict and Tuple spaces as lists of leaves, and spaces as plain data for checkpoints."""

import string
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from icm.errors import InputError

KeyPath = tuple[str | int, ...]


def _plain(key: Any) -> str | int:
    """The key as JSON can hold it. It equals the original, so it still finds the same item."""
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, int | np.integer):
        return int(key)
    raise InputError(f"A Dict space's keys must be text or whole numbers, not {key!r}.")


def _children(space: Space) -> list[tuple[Any, Space]] | None:
    if isinstance(space, spaces.Dict):
        return [(_plain(key), child) for key, child in space.spaces.items()]
    return list(enumerate(space.spaces)) if isinstance(space, spaces.Tuple) else None


def leaves(space: Space, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Space]]:
    children = _children(space)
    if children is None:
        yield path, space
    for key, child in children or ():
        yield from leaves(child, (*path, key))


def leaf_name(path: KeyPath, root: str) -> str:
    return ".".join(map(str, path)) or root


def pick(value: Any, path: KeyPath) -> Any:
    for key in path:
        value = value[key]
    return value


def assemble(space: Space, values: Iterator[Any]) -> Any:
    """Put one value per leaf, in the order of `leaves`, back into the space's nesting."""
    if isinstance(space, spaces.Dict):
        return {key: assemble(child, values) for key, child in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(assemble(child, values) for child in space.spaces)
    return next(values)


def categories(space: Space) -> tuple[np.ndarray, np.ndarray]:
    """The first value and the number of values of each element of a discrete leaf, flattened."""
    first: Any
    if isinstance(space, spaces.Discrete):
        first, count = space.start, space.n
    elif isinstance(space, spaces.MultiDiscrete):
        first, count = space.start, space.nvec
    elif isinstance(space, spaces.Box):
        first = space.low.astype(np.int64)
        count = space.high.astype(np.int64) - first + 1
    else:
        first, count = np.zeros(space.shape or ()), np.full(space.shape or (), 2)
    return np.ravel(first).astype(np.int64), np.ravel(count).astype(np.int64)


class Unreadable(Space):
    """Stands in for a leaf that the agent never reads, such as a graph, once the environment is gone."""

    def __init__(self, type_name: str) -> None:
        super().__init__()
        self.type_name = type_name

    def __repr__(self) -> str:
        return self.type_name


def space_to_state(space: Space) -> dict[str, Any]:
    children = _children(space)
    if children is not None:
        return {
            "type": "Dict" if isinstance(space, spaces.Dict) else "Tuple",
            "children": [[key, space_to_state(child)] for key, child in children],
        }
    if isinstance(space, spaces.Box):
        return {"type": "Box", "low": space.low, "high": space.high}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start), "dtype": str(space.dtype)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "MultiDiscrete", "nvec": space.nvec, "start": space.start}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    if isinstance(space, spaces.Text):
        return {"type": "Text", "max_length": int(space.max_length)}
    return {"type": "Unreadable", "name": getattr(space, "type_name", type(space).__name__)}


def space_from_state(state: dict[str, Any]) -> Space:
    match state["type"]:
        case "Dict":  # from a list of pairs, so that the keys keep their order
            return spaces.Dict([(key, space_from_state(child)) for key, child in state["children"]])
        case "Tuple":
            return spaces.Tuple(space_from_state(child) for _, child in state["children"])
        case "Box":
            return spaces.Box(state["low"], state["high"], state["low"].shape, state["low"].dtype)
        case "Discrete":
            typed = {} if state["dtype"] == "int64" else {"dtype": state["dtype"]}  # Gymnasium 1.2.0 takes none
            return spaces.Discrete(state["n"], start=state["start"], **typed)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(state["nvec"], state["nvec"].dtype, start=state["start"])
        case "MultiBinary":
            return spaces.MultiBinary(state["n"])
        case "Text":
            return spaces.Text(state["max_length"], min_length=0, charset=string.printable)
    return Unreadable(state["name"])
