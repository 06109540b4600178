"""Treating tensors that are nested in tuples and dicts as one. What else those hold is left as it is."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from icm.system.frames import Pictures, queued_to

Data = TypeVar("Data")


def each_tensor(change: Callable[[Any], Any], data: Any) -> Any:
    if isinstance(data, Tensor | Pictures):
        return change(data)
    if isinstance(data, dict):
        return {key: each_tensor(change, part) for key, part in data.items()}
    if isinstance(data, tuple):
        return getattr(data, "_make", tuple)([each_tensor(change, part) for part in data])
    return data


def sent(data: Data, device: torch.device) -> Data:
    """As plain tensors on the device, without waiting for it."""
    return each_tensor(lambda part: part.to(device) if isinstance(part, Pictures) else queued_to(part, device), data)


def on_host(data: Data) -> Data:
    return sent(data, torch.device("cpu"))


def as_arrays(parts: dict[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: part.numpy(force=True) for name, part in parts.items()}


def take_rows(data: Data, rows: Tensor | slice | tuple[slice, int]) -> Data:
    """Those rows of every tensor, wherever it lies."""
    if not isinstance(rows, Tensor):
        return each_tensor(lambda tensor: tensor[rows], data)
    copies = {rows.device: rows}

    def take(tensor: Tensor) -> Tensor:
        if tensor.device not in copies:
            copies[tensor.device] = sent(rows, tensor.device)
        return tensor.index_select(0, copies[tensor.device])  # whole rows, where indexing goes value by value

    return each_tensor(take, data)
