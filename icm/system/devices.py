"""Choosing a device, and feeding it a rollout without making the host wait."""

from collections.abc import Iterable, Iterator
from functools import cache

import torch

from icm.errors import InputError, one_line
from icm.system.nested import Data, each_tensor, sent

RESIDENT_SHARE = 0.25  # of a GPU's free memory that a rollout may take; the rest is for activations


def choose_device(name: str, large_network: bool) -> torch.device:
    """`auto` keeps dense networks on the CPU, where they do not pay for a transfer at every step."""
    if name == "auto":
        return torch.device("cuda" if large_network and torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device '{name}' cannot be used here ({one_line(error)[:120]}). Set device=cpu.") from error


def resident(data: Data, device: torch.device) -> Data:
    """A whole rollout on the device if there is room for it, and otherwise where it was."""
    sizes: list[int] = []
    each_tensor(lambda tensor: sizes.append(tensor.nbytes), data)
    fits = device.type != "cuda" or sum(sizes) <= RESIDENT_SHARE * _free_memory(device)
    return each_tensor(lambda tensor: tensor.to(device), data) if fits else data


def prefetched(batches: Iterable[Data], device: torch.device) -> Iterator[Data]:
    """Each batch on the device. On a GPU, the next one travels on a stream of its own while this one is used."""
    if device.type != "cuda":
        yield from batches if device.type == "cpu" else (sent(batch, device) for batch in batches)
        return
    copying, computing = _copying_stream(device), torch.cuda.current_stream(device)
    arrived: list[Data] = []
    for batch in batches:
        with torch.cuda.stream(copying):
            batch = sent(batch, device)
        yield from arrived
        computing.wait_stream(copying)
        each_tensor(lambda tensor: tensor.record_stream(computing), batch)  # or its memory could be reused too early
        arrived = [batch]
    yield from arrived


@cache
def _copying_stream(device: torch.device) -> torch.cuda.Stream:
    """Always the same, since torch keeps freed memory apart for each stream."""
    return torch.cuda.Stream(device)


def _free_memory(device: torch.device) -> int:
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached
