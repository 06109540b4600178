"""How two threads hand a task to and fro within a kernel, where Python's locks would take longer than the task.

A baton is one int64: a task's number while that is on offer, and otherwise one of the states below.
"""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy import ndarray as Array

from icm.compiled.jit import intrinsic, kernel

IDLE, TAKEN, OVER = -1, -2, -3


@intrinsic
def _give_way(typing: Any) -> Any:
    """On a busy machine, a thread that only waits must not keep a core."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
        builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.IntType(32), []), name), [])

    return types.void(), generate


@intrinsic
def _exchange(typing: Any, baton: Any, expected: Any, new: Any) -> Any:
    """Atomically, writes `new` if it finds `expected`. Returns what it found."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.extract_value(builder.cmpxchg(address, *arguments[1:], "seq_cst"), 0)

    return types.int64(baton, types.int64, types.int64), generate


@kernel
def offer(baton: Array, task: int) -> None:
    _exchange(baton, IDLE, task)


@kernel
def take_back(baton: Array, task: int) -> bool:
    """False if the other thread has taken the task, and then only once that is done."""
    while True:
        found = _exchange(baton, task, IDLE)
        if found != TAKEN:
            return found == task
        _give_way()


@kernel
def take(baton: Array) -> int:
    """The other thread's call. Its last task is done, and it waits for the next, or for OVER."""
    while True:
        found = _exchange(baton, TAKEN, IDLE)
        if found == OVER or (found >= 0 and _exchange(baton, found, TAKEN) == found):
            return found
        _give_way()
