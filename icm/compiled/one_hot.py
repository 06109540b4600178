"""The one-hot block of a first layer: each position that is 1 selects a row of `size` weights.

In a grid most cells hold their commonest value. `usual` maps each position to that of its cell's commonest value,
and a row of `hot` then lists only the exceptions, ended by -1. Where `usual` is empty, `hot` lists every position.
"""

import numpy as np
from numpy import ndarray as Array

from icm.compiled.jit import kernel


def usual_positions(hot: Array, code_counts: Array) -> Array:
    """`usual` for a whole rollout, or nothing where it would not save work."""
    if hot.shape[1] < 8:
        return np.zeros(0, np.int64)
    firsts = np.cumsum(code_counts) - code_counts
    uses = np.bincount(hot.ravel(), minlength=code_counts.sum())
    cells = np.repeat(np.arange(len(code_counts)), code_counts)
    commonest = np.lexsort((-uses, cells))[firsts]
    return commonest[cells] if 2 * uses[commonest].sum() > hot.size else np.zeros(0, np.int64)


@kernel
def list_exceptions(listed: Array, positions: Array, usual: Array) -> None:
    count = 0
    for i in range(len(positions)):
        position = positions[i]
        listed[np.uint64(count)] = position
        count += len(usual) == 0 or usual[np.uint64(position)] != position
    if count < len(listed):
        listed[count] = -1


@kernel
def add_selected(sums: Array, weights: Array, hot: Array, usual: Array, spare: Array, rows: int, size: int) -> None:
    """Add the selected rows of `weights` to each row of `sums`."""
    if len(usual) == 0:
        for row in range(rows):
            for i in range(hot.shape[1]):
                _add(sums[row * size :], weights[hot[row, i] * size :], size, 1)
        return
    for j in range(size):
        spare[j] = 0
    for position in range(len(usual)):
        if usual[position] == position:
            _add(spare, weights[position * size :], size, 1)
    for row in range(rows):
        target = sums[row * size :]
        _add(target, spare, size, 1)
        for i in range(hot.shape[1]):
            if hot[row, i] < 0:
                break
            given, assumed = weights[hot[row, i] * size :], weights[usual[hot[row, i]] * size :]
            for j in range(size):
                target[j] += given[j] - assumed[j]


@kernel
def selected_slopes(
    gradient: Array, slopes: Array, hot: Array, usual: Array, total: Array, rows: int, size: int
) -> None:
    """The gradient of those weights, which starts at zero. `total` is the sum of the rows of `slopes`."""
    for row in range(rows):
        for i in range(hot.shape[1]):
            if hot[row, i] < 0:
                break
            _add(gradient[hot[row, i] * size :], slopes[row * size :], size, 1)
    for position in range(len(usual)):  # a cell's usual value gets what its exceptions leave of the total
        if usual[position] == position:
            _add(gradient[position * size :], total, size, 1)
        else:
            _add(gradient[usual[position] * size :], gradient[position * size :], size, -1)


@kernel
def _add(target: Array, source: Array, count: int, sign: int) -> None:
    for i in range(count):
        target[i] += np.float32(sign) * source[i]
