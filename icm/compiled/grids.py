"""nets/grids.py in kernels. Its features end the towers' input.

The embedding and the first convolution are both linear. So they are multiplied out once for a batch, into a line for
each tap and category, and a patch is a sum of such lines. The second convolution is a dense layer over patches.
"""

import math
from typing import NamedTuple

from numpy import float32 as f32
from numpy import ndarray as Array

from icm.compiled.dense import Workspace, backward, forward, input_slopes, sum_gradient
from icm.compiled.jit import kernel
from icm.compiled.matmul import LINE, add_line, matmul, transpose
from icm.nets.grids import FEATURE_SCALE, NORM_FLOOR


class Grid(NamedTuple):
    """Everything is flat, with channels last. An embedding and the first convolution's filters each fill a line."""

    sources: Array  # where each of its `weights` lies among the policy's: the embedding, and then each convolution's
    weights: Array
    gradient: Array
    columns: Array  # [codes of a square, squares]: in an observation's codes
    first_positions: Array  # of each of a square's codes, in the embedding
    first_taps: Array  # [squares of a patch, patches]: which of the grid's squares
    second_taps: Array  # [patches, squares of a patch], flat: which of the first's patches
    lines: Array  # [taps, categories x LINE], and later the derivative by them
    positions: Array  # [rows, codes of a square, squares]: where each code's line begins
    filtered: Array  # [rows, first patches x LINE]
    slopes: Array  # by the sums of those
    tower: Array  # the second convolution, as one layer
    space: Workspace  # with a row for each of its patches
    normed: Array  # [rows, features], and then each row's factor
    grads: Array  # by those
    tower_grads: Array  # room for the derivative by a tower's dense input


@kernel
def convolve(grid: Grid, weights: Array, codes: Array, rows: Array, towers: Array, width: int) -> None:
    """Fill in the end of each row of `towers`."""
    own, count, size = grid.weights, len(rows), grid.grads.shape[1]
    for i in range(len(own)):
        own[i] = weights[grid.sources[i]]
    _sum_lines(grid, codes, rows)
    space, taps, filters = grid.space, grid.second_taps, grid.tower[0, 3]
    patches, gathered = size // filters, space.activations[0]
    for i in range(count * len(taps) * LINE):
        gathered[i] = 0
    for b in range(count):
        for tap in range(len(taps)):
            add_line(gathered, (b * len(taps) + tap) * LINE, grid.filtered[b], taps[tap] * LINE)
    forward(own, grid.tower, space.activations, space.hot, taps[:0], space.spare, count * patches)
    for b in range(count):
        values, mean, variance = space.activations[1, b * size : (b + 1) * size], f32(0), f32(0)
        for i in range(size):
            mean += values[i] / f32(size)
        for i in range(size):
            variance += (values[i] - mean) * (values[i] - mean) / f32(size)
        factor = grid.normed[b, size] = f32(1 / math.sqrt(variance + NORM_FLOOR))
        for i in range(size):
            grid.normed[b, i], grid.grads[b, i] = (values[i] - mean) * factor, 0
        target = towers[(b + 1) * width - size :]
        for patch in range(patches):
            for i in range(filters):
                target[i * patches + patch] = f32(FEATURE_SCALE) * grid.normed[b, patch * filters + i]


@kernel
def take_grid_grads(grid: Grid, weights: Array, tower: Array, space: Workspace, rows: int) -> None:
    """After a tower's backward pass."""
    filters, size, width = grid.tower[0, 3], grid.grads.shape[1], tower[0, 2]
    input_slopes(grid.tower_grads, weights, tower[0], space, space.slopes[0], rows)
    for b in range(rows):
        source, patches = grid.tower_grads[(b + 1) * width - size :], size // filters
        for patch in range(patches):
            for i in range(filters):
                grid.grads[b, patch * filters + i] += f32(FEATURE_SCALE) * source[i * patches + patch]


@kernel
def learn_grid(grid: Grid, gradient: Array, count: int) -> None:
    """Fill its part of `gradient`, once every tower has given its grads."""
    own, space, taps, size = grid.gradient, grid.space, grid.second_taps, grid.grads.shape[1]
    for i in range(len(own)):
        own[i] = 0
    for b in range(count):
        grads, normed, mean, along = grid.grads[b], grid.normed[b], f32(0), f32(0)
        for i in range(size):
            mean += grads[i] / f32(size)
            along += grads[i] * normed[i] / f32(size)
        slopes, outputs, factor = space.slopes[0, b * size :], space.activations[1, b * size :], normed[size]
        for i in range(size):
            slopes[i] = (grads[i] - mean - normed[i] * along) * factor * f32(outputs[i] > 0)
    patches, gathered = count * size // grid.tower[0, 3], space.activations[0]
    backward(grid.weights, own, grid.tower, space, taps[:0], patches)
    input_slopes(gathered, grid.weights, grid.tower[0], space, space.slopes[0], patches)
    for b in range(count):
        slopes, outputs = grid.slopes[b], grid.filtered[b]
        for i in range(len(slopes)):
            slopes[i] = 0
        for tap in range(len(taps)):
            add_line(slopes, taps[tap] * LINE, gathered, (b * len(taps) + tap) * LINE)
        for i in range(len(slopes)):
            slopes[i] *= f32(outputs[i] > 0)
    _learn_lines(grid, count)
    for i in range(len(own)):
        gradient[grid.sources[i]] = own[i]


@kernel
def _sum_lines(grid: Grid, codes: Array, rows: Array) -> None:
    """The first convolution."""
    (taps, patches), (depth, squares), own = grid.first_taps.shape, grid.columns.shape, grid.weights
    embedding = grid.lines.shape[1]
    for tap in range(taps):
        shape = embedding // LINE, LINE, LINE
        matmul(grid.lines[tap], own, own[embedding + tap * LINE * LINE :], grid.space.zeros, shape, (LINE, 1, 0))
    for b in range(len(rows)):
        sums, positions, given = grid.filtered[b], grid.positions[b], codes[rows[b]]
        for i in range(len(sums)):
            sums[i] = 0
        for patch in range(patches):
            add_line(sums, patch * LINE, own, embedding + taps * LINE * LINE)
        for k in range(depth):
            starts = positions[k]
            for square in range(squares):
                starts[square] = (given[grid.columns[k, square]] + grid.first_positions[k]) * LINE
            for tap in range(taps):
                lines, read = grid.lines[tap], grid.first_taps[tap]
                for patch in range(patches):
                    add_line(sums, patch * LINE, lines, starts[read[patch]])
        for i in range(len(sums)):
            sums[i] = max(sums[i], f32(0))


@kernel
def _learn_lines(grid: Grid, count: int) -> None:
    (taps, patches), own, embedding = grid.first_taps.shape, grid.gradient, grid.lines.shape[1]
    every, transposed = grid.lines.reshape(-1), grid.space.spare
    for i in range(len(every)):
        every[i] = 0
    for b in range(count):
        slopes, positions = grid.slopes[b], grid.positions[b]
        for patch in range(patches):
            add_line(own, embedding + taps * LINE * LINE, slopes, patch * LINE)
            for k in range(len(positions)):
                for tap in range(taps):  # innermost, as neighbouring patches would wait for the same line
                    add_line(every, tap * embedding + positions[k, grid.first_taps[tap, patch]], slopes, patch * LINE)
    for tap in range(taps):
        first, categories = embedding + tap * LINE * LINE, embedding // LINE
        sum_gradient(own[first:], grid.weights, grid.lines[tap], (LINE, categories, LINE))
        transpose(transposed, grid.weights[first:], LINE, LINE)
        matmul(own, grid.lines[tap], transposed, own, (categories, LINE, LINE), (LINE, 1, 1))
