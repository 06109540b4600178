"""A tower of dense layers, forwards and backwards, on views of the flat weights.

A tower is a table with a row per layer: (where its weight starts, where its bias starts, dense inputs, outputs,
activation). The first layer's weight has further rows after the dense ones, which `hot` selects; see one_hot.py.
"""

import math
from typing import NamedTuple

from numba import njit
from numpy import float32 as f32
from numpy import ndarray as Array

from icm.compiled.jit import kernel
from icm.compiled.matmul import matmul, transpose
from icm.compiled.one_hot import add_selected, list_exceptions, selected_slopes
from icm.nets.dense import LEAK, RMS_FLOOR

LINEAR, TANH, RELU, NORMED_RELU = range(4)
BLOCK_ROWS = 64  # a weight's gradient is summed over this many at a time, which stay in the nearest cache


class Inputs(NamedTuple):
    """A first layer's inputs for a whole rollout, already normalised."""

    dense: Array
    hot: Array
    usual: Array


class Workspace(NamedTuple):
    """Room for the largest batch. Each matrix lies flat, row after row."""

    hot: Array
    activations: Array  # row 0 is the dense input, and row k + 1 the output of layer k
    slopes: Array  # row k is the loss's derivative by the sums of layer k
    spare: Array
    zeros: Array
    one: Array


@kernel
def tanh_in_place(values: Array) -> None:
    """Lambert's continued fraction, cut at the 11th term. Unlike the C library's tanh, it vectorises."""
    for i in range(len(values)):
        x = values[i]
        x = f32(7.0) if x > f32(7.0) else x
        x = f32(-7.0) if x < f32(-7.0) else x
        s = x * x
        top = ((((s + f32(2145)) * s + f32(675675)) * s + f32(64324260)) * s + f32(1964187225)) * s
        bottom = ((((f32(66) * s + f32(45045)) * s + f32(7567560)) * s + f32(413513100)) * s + f32(6547290750)) * s
        values[i] = x * (top + f32(13749310575)) / (bottom + f32(13749310575))


@kernel
def normed_relu_in_place(values: Array, rows: int, size: int) -> None:
    """Each row's factor is left behind the last row, for the way back."""
    for b in range(rows):
        row, total, squares = values[b * size : (b + 1) * size], f32(0), f32(0)
        for j in range(size):
            total += row[j]
        for j in range(size):
            row[j] -= total / f32(size)
            squares += row[j] * row[j]
        factor = f32(1) / math.sqrt(squares / f32(size) + f32(RMS_FLOOR))
        for j in range(size):
            row[j] *= factor if row[j] > 0 else factor * f32(LEAK)
        values[rows * size + b] = factor


@njit(inline="always")  # a kernel without reference counts cannot return a view
def matrix(flat: Array, rows: int, columns: int) -> Array:
    return flat[: rows * columns].reshape(rows, columns)


@kernel
def gather(space: Workspace, place: int, inputs: Inputs, row: int) -> None:
    """Copy one row of `inputs` into the workspace."""
    source, width = inputs.dense[row], inputs.dense.shape[1]
    target = space.activations[0, place * width :]
    for i in range(width):
        target[i] = source[i]
    list_exceptions(space.hot[place], inputs.hot[row], inputs.usual)


@kernel
def forward(
    weights: Array, tower: Array, activations: Array, hot: Array, usual: Array, spare: Array, rows: int
) -> None:
    for k in range(len(tower)):
        weight_at, bias_at, width, size = tower[k, 0], tower[k, 1], tower[k, 2], tower[k, 3]
        outputs = activations[k + 1]
        matmul(outputs, activations[k], weights[weight_at:], weights[bias_at:], (rows, width, size), (width, 1, 0))
        if k == 0:
            add_selected(outputs, weights[weight_at + width * size :], hot, usual, spare, rows, size)
        if tower[k, 4] == TANH:
            tanh_in_place(outputs[: rows * size])
        elif tower[k, 4] == RELU:
            for i in range(rows * size):
                outputs[i] = f32(0) if outputs[i] < 0 else outputs[i]
        elif tower[k, 4] == NORMED_RELU:
            normed_relu_in_place(outputs, rows, size)


@kernel
def backward(weights: Array, gradient: Array, tower: Array, space: Workspace, usual: Array, rows: int) -> None:
    """Fill the tower's part of `gradient`, which starts at zero. The caller gives the last layer's slopes."""
    activations, slopes, hot, zeros = space.activations, space.slopes, space.hot, space.zeros
    for k in range(len(tower) - 1, -1, -1):
        weight_at, bias_at, width, size = tower[k, 0], tower[k, 1], tower[k, 2], tower[k, 3]
        inputs, slope = activations[k], slopes[k]
        sum_gradient(gradient[weight_at:], inputs, slope, (width, rows, size))
        matmul(gradient[bias_at:], space.one, slope, zeros, (1, rows, size), (0, 0, 0))
        if k == 0:
            selected_slopes(gradient[weight_at + width * size :], slope, hot, usual, gradient[bias_at:], rows, size)
            return
        pass_back(weights, tower, k, space, rows)


@kernel
def pass_back(weights: Array, tower: Array, k: int, space: Workspace, rows: int) -> None:
    """From the slopes of layer k to those of the layer before it."""
    earlier, inputs, width = space.slopes[k - 1], space.activations[k], tower[k, 2]
    input_slopes(earlier, weights, tower[k], space, space.slopes[k], rows)
    if tower[k - 1, 4] == TANH:
        for i in range(rows * width):
            earlier[i] *= f32(1) - inputs[i] * inputs[i]
        return
    if tower[k - 1, 4] == NORMED_RELU:
        for b in range(rows):
            row, grads = inputs[b * width : (b + 1) * width], earlier[b * width : (b + 1) * width]
            along, total = f32(0), f32(0)
            for j in range(width):
                along += row[j] * grads[j]
                grads[j] *= f32(1) if row[j] > 0 else f32(LEAK)
                total += grads[j]
            along, mean, factor = along / f32(width), total / f32(width), inputs[rows * width + b]
            for j in range(width):
                normed = row[j] if row[j] > 0 else row[j] * f32(1 / LEAK)
                grads[j] = (grads[j] - mean - normed * along) * factor
        return
    for i in range(rows * width):
        earlier[i] = earlier[i] if inputs[i] > 0 else f32(0)


@kernel
def sum_gradient(total: Array, left: Array, right: Array, shape: tuple[int, int, int]) -> None:
    """total += left.T @ right, where `shape` is (left's columns, the rows of both, right's columns)."""
    width, rows, size = shape
    for first in range(0, rows, BLOCK_ROWS):
        block = (width, min(BLOCK_ROWS, rows - first), size)
        matmul(total, left[first * width :], right[first * size :], total, block, (1, width, 1))


@kernel
def input_slopes(out: Array, weights: Array, layer: Array, space: Workspace, slopes: Array, rows: int) -> None:
    """The loss's derivative by a layer's dense inputs, from that by its sums."""
    weight, width, size, transposed = weights[layer[0] :], layer[2], layer[3], space.spare
    transpose(transposed, weight, width, size)
    matmul(out, slopes, transposed, space.zeros, (rows, size, width), (size, 1, 0))
