"""What a run may take from the machine: threads and memory."""

import ctypes
import math
import mmap
import os
import platform
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import torch
from numpy.typing import DTypeLike
from threadpoolctl import threadpool_limits

OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
SHARE_OF_CORES = "OMP_NUM_THREADS"  # as Ray and cluster schedulers set it
_MEMORY_FILES = {  # the limit, the use, and the prefix in memory.stat: for version 2, and for version 1
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
_CPU_FILES = {"": ("cpu.max",), "cpu": ("cpu.cfs_quota_us", "cpu.cfs_period_us")}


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
    """Have glibc reuse large blocks. By default it returns each to the system, and a batch's buffers then
    cost as much in page faults as in arithmetic. The setting lasts as long as the process.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt, trim_threshold, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -3
        if mallopt(mmap_threshold, 2**27) or mallopt(mmap_threshold, 2**25):  # older versions allow only the second
            mallopt(trim_threshold, 2**29)


def untouched_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Zeros that take memory only as they are written. After `keep_freed_memory`, `np.zeros` may fill them all."""
    count = math.prod(shape)
    pages = mmap.mmap(-1, max(count, 1) * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # only Linux has these, and they speed up reads at random places
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, dtype, count).reshape(shape)


def available_memory() -> int:
    """Bytes that can still be allocated: on the machine, in each control group around us, and under `ulimit -v`."""
    free = [psutil.virtual_memory().available, *_free_in_control_groups()]
    if hasattr(psutil, "RLIMIT_AS") and (limit := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        free.append(limit - psutil.Process().memory_info().vms)
    return max(min(free), 0)


def usable_cores() -> int:
    """Those that this process may run on, within the quota of each control group around it, and its own share."""
    quotas = [float(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)]
    for controller, folder in _control_groups(_CPU_FILES):
        with suppress(OSError, ValueError):  # it is hidden from us, or its quota is `max`
            quota, period = " ".join((folder / name).read_text() for name in _CPU_FILES[controller]).split()
            quotas += [int(quota) / int(period)] if int(quota) > 0 else []
    share = os.environ.get(SHARE_OF_CORES, "")
    return max(int(min([*quotas, int(share)] if share.isdecimal() else quotas)), 1)


def _control_groups(wanted: Collection[str]) -> Iterator[tuple[str, Path]]:
    """A container sees its own group as the root, while a job on a shared machine is in one further down."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controllers, own = line.split(":", 2)
        for controller in set(controllers.split(",")).intersection(wanted):
            for group in (Path(own), *Path(own).parents):
                yield controller, GROUPS / controllers / group.relative_to("/")


def _free_in_control_groups() -> Iterator[int]:
    for controller, folder in _control_groups(_MEMORY_FILES):
        limit, usage, prefix = _MEMORY_FILES[controller]
        with suppress(OSError, ValueError):  # it is hidden from us, or its limit is `max`
            figures = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
            cache = sum(int(figures.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
            yield int((folder / limit).read_text()) - int((folder / usage).read_text()) + cache


def format_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"
