"""A tanh tower, forwards and backwards, on views of the flat weights.

A tower is a table with a row per layer: (where its weight starts, where its bias starts, dense inputs, outputs).
The first layer's weight has further rows after the dense ones, which `hot` selects.
"""

import numpy as np
from numpy import float32 as f32
from numpy import ndarray as Array

from icm.ppo.compiled.jit import kernel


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
def matrix(flat: Array, start: int, rows: int, columns: int) -> Array:
    return flat[start : start + rows * columns].reshape(rows, columns)


@kernel
def forward(weights: Array, tower: Array, dense: Array, hot: Array, activations: Array) -> Array:
    """The outputs for a minibatch. Row k of `activations` keeps layer k's, for `backward`."""
    rows, inputs = len(dense), dense
    for k in range(len(tower)):
        weight_at, bias_at, width, size = tower[k, 0], tower[k, 1], tower[k, 2], tower[k, 3]
        outputs = matrix(activations[k], 0, rows, size)
        bias = weights[bias_at : bias_at + size]
        if width:
            np.dot(inputs, matrix(weights, weight_at, width, size), outputs)
        for row in range(rows):
            for j in range(size):
                outputs[row, j] = outputs[row, j] + bias[j] if width else bias[j]
        if k == 0:
            one_hot_weight = weights[weight_at + width * size : bias_at].reshape(-1, size)
            for row in range(rows):
                for i in range(hot.shape[1]):
                    selected = np.uint64(hot[row, i])
                    for j in range(size):
                        outputs[row, j] += one_hot_weight[selected, j]
        if k < len(tower) - 1:
            tanh_in_place(activations[k, : rows * size])
        inputs = outputs
    return inputs


@kernel
def backward(
    weights: Array, gradient: Array, tower: Array, dense: Array, hot: Array, activations: Array, slopes: Array
) -> None:
    """Fill the tower's part of `gradient`, which starts at zero.

    Row k of `slopes` is the loss's derivative by layer k's sums; the caller gives the last row.
    """
    rows = len(dense)
    for k in range(len(tower) - 1, -1, -1):
        weight_at, bias_at, width, size = tower[k, 0], tower[k, 1], tower[k, 2], tower[k, 3]
        slope = matrix(slopes[k], 0, rows, size)
        inputs = matrix(activations[k - 1], 0, rows, width) if k else dense
        if width:
            np.dot(inputs.T, slope, matrix(gradient, weight_at, width, size))
        bias_gradient = gradient[bias_at : bias_at + size]
        for row in range(rows):
            for j in range(size):
                bias_gradient[j] += slope[row, j]
        if k:
            np.dot(slope, matrix(weights, weight_at, width, size).T, matrix(slopes[k - 1], 0, rows, width))
            earlier, tanh = slopes[k - 1], activations[k - 1]
            for i in range(rows * width):
                earlier[i] *= f32(1) - tanh[i] * tanh[i]
        else:
            one_hot_gradient = gradient[weight_at + width * size : bias_at].reshape(-1, size)
            for row in range(rows):
                for i in range(hot.shape[1]):
                    selected = np.uint64(hot[row, i])
                    for j in range(size):
                        one_hot_gradient[selected, j] += slope[row, j]
