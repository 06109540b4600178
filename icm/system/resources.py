"""What a run may take from the machine: threads and memory."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import torch
from threadpoolctl import threadpool_limits


@contextmanager
def limited_threads(count: int) -> Iterator[None]:
    """Cap torch and every BLAS that is loaded. The Numba kernels start no threads of their own."""
    before = torch.get_num_threads()
    with threadpool_limits(count):
        torch.set_num_threads(count)
        try:
            yield
        finally:
            torch.set_num_threads(before)


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. By default it returns each to the system, and a convolution's buffers then
    cost as much in page faults as in arithmetic. The setting lasts as long as the process.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt, trim_threshold, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -3
        if mallopt(mmap_threshold, 2**27) or mallopt(mmap_threshold, 2**25):  # older versions allow only the second
            mallopt(trim_threshold, 2**29)


def available_memory() -> int:
    """Bytes that can still be allocated, within a container's limit if there is one."""
    available = psutil.virtual_memory().available
    try:
        return min(available, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return available


def format_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"
