"""Treating tensors that are nested in tuples and dicts as one. What else those hold is left as it is."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

Data = TypeVar("Data")


def each_tensor(change: Callable[[Tensor], Any], data: Any) -> Any:
    if isinstance(data, Tensor):
        return change(data)
    if isinstance(data, dict):
        return {key: each_tensor(change, part) for key, part in data.items()}
    if isinstance(data, tuple):
        return getattr(data, "_make", tuple)([each_tensor(change, part) for part in data])
    return data


def sent(data: Data, device: torch.device) -> Data:
    """On the device. A copy from pinned memory is only queued, where an ordinary one waits for all earlier work."""

    def send(tensor: Tensor) -> Tensor:
        if device.type == "cuda" and tensor.is_cpu:
            return tensor.pin_memory().to(device, non_blocking=True)
        return tensor.to(device)

    return each_tensor(send, data)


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


def joined(parts: Sequence[Any]) -> Any:
    """The rows of several tensors, or of dicts that are nested alike, one after another. Always a copy."""
    if isinstance(parts[0], dict):
        return {key: joined([part[key] for part in parts]) for key in parts[0]}
    return torch.cat(list(parts))
