"""A nested state as JSON data plus named arrays, which is what a checkpoint stores."""

import hashlib
from typing import Any, NamedTuple

import numpy as np
import torch


class Snapshot(NamedTuple):
    """In `data`, {"$tensor": name} and {"$array": name} stand for a torch tensor and a NumPy array."""

    data: Any
    arrays: dict[str, np.ndarray]


def take_snapshot(state: Any) -> Snapshot:
    """A copy that later changes to the state do not reach."""
    arrays: dict[str, np.ndarray] = {}

    def split(value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {key: split(item, f"{name}/{key}") for key, item in value.items()}
        if isinstance(value, list) and any(isinstance(item, dict | list | torch.Tensor) for item in value):
            return [split(item, f"{name}/{index}") for index, item in enumerate(value)]
        if isinstance(value, torch.Tensor):
            arrays[name] = value.numpy(force=True).copy()
            return {"$tensor": name}
        if isinstance(value, np.ndarray):
            arrays[name] = value.copy()
            return {"$array": name}
        return list(value) if isinstance(value, list) else value

    return Snapshot(split(state, ""), arrays)


def restore_snapshot(snapshot: Snapshot) -> Any:
    def join(value: Any) -> Any:
        if isinstance(value, list):
            return [join(item) for item in value]
        if not isinstance(value, dict):
            return value
        if value.keys() == {"$tensor"}:
            return torch.tensor(snapshot.arrays[value["$tensor"]])
        if value.keys() == {"$array"}:
            return snapshot.arrays[value["$array"]].copy()
        return {key: join(item) for key, item in value.items()}

    return join(snapshot.data)


def checksum(description: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(description.encode())
    for name in sorted(arrays):
        digest.update(f"{name} {arrays[name].dtype} {arrays[name].shape}".encode() + arrays[name].tobytes())
    return digest.hexdigest()
