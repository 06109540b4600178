"""Choosing a device, and getting data to it without making the host wait.

`data` is a tensor, or any nesting of tuples and dicts. What else it holds is left as it is.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from icm.errors import InputError, one_line

Data = TypeVar("Data")
RESIDENT_SHARE = 0.25  # of a GPU's free memory that a rollout may take; the rest is for activations


def choose_device(name: str, large_network: bool) -> torch.device:
    """`auto` keeps dense networks on the CPU, where they do not pay for a transfer at every step."""
    if name == "auto":
        return torch.device("cuda" if large_network and torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device '{name}' cannot be used here ({one_line(error)[:120]}). Set device=cpu.") from error


def sent(data: Data, device: torch.device) -> Data:
    """On the device. A copy from pinned memory is only queued, where an ordinary one waits for all earlier work."""

    def send(tensor: Tensor) -> Tensor:
        if device.type == "cuda" and tensor.is_cpu:
            return tensor.pin_memory().to(device, non_blocking=True)
        return tensor.to(device)

    return _each(send, data)


def resident(data: Data, device: torch.device) -> Data:
    """A whole rollout on the device if there is room for it, and otherwise where it was."""
    sizes: list[int] = []
    _each(lambda tensor: sizes.append(tensor.nbytes), data)
    fits = device.type != "cuda" or sum(sizes) <= RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]
    return _each(lambda tensor: tensor.to(device), data) if fits else data


def take_rows(data: Data, rows: Tensor | slice | tuple[slice, int]) -> Data:
    """Those rows of every tensor, wherever it lies."""
    if not isinstance(rows, Tensor):
        return _each(lambda tensor: tensor[rows], data)
    copies = {rows.device: rows}

    def take(tensor: Tensor) -> Tensor:
        if tensor.device not in copies:
            copies[tensor.device] = sent(rows, tensor.device)
        return tensor.index_select(0, copies[tensor.device])  # whole rows, where indexing goes value by value

    return _each(take, data)


def joined(parts: Sequence[Any]) -> Any:
    """The rows of several tensors, or of dicts that are nested alike, one after another. Always a copy."""
    if isinstance(parts[0], dict):
        return {key: joined([part[key] for part in parts]) for key in parts[0]}
    return torch.cat(list(parts))


def prefetched(batches: Iterable[Data], device: torch.device) -> Iterator[Data]:
    """Each batch on the device. On a GPU, the next one travels on a stream of its own while this one is used."""
    if device.type != "cuda":
        yield from batches if device.type == "cpu" else (sent(batch, device) for batch in batches)
        return
    copying, computing = torch.cuda.Stream(device), torch.cuda.current_stream(device)
    arrived: list[Data] = []
    for batch in batches:
        with torch.cuda.stream(copying):
            batch = sent(batch, device)
        yield from arrived
        computing.wait_stream(copying)
        _each(lambda tensor: tensor.record_stream(computing), batch)  # or its memory could be reused too early
        arrived = [batch]
    yield from arrived


def _each(change: Callable[[Tensor], Any], data: Any) -> Any:
    if isinstance(data, Tensor):
        return change(data)
    if isinstance(data, dict):
        return {key: _each(change, part) for key, part in data.items()}
    if isinstance(data, tuple):
        return getattr(data, "_make", tuple)([_each(change, part) for part in data])
    return data
