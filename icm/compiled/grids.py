"""nets/grids.py in kernels. Each convolution is a dense layer over patches. Its features end the towers' input."""

import math
from typing import NamedTuple

from numpy import float32 as f32
from numpy import ndarray as Array

from icm.compiled.dense import Workspace, backward, forward, input_slopes
from icm.compiled.jit import kernel
from icm.nets.grids import EMBEDDING, FEATURE_SCALE, NORM_FLOOR


class Convolution(NamedTuple):
    taps: Array  # [patches, squares of a patch]: which of its input's squares
    squares: int  # of its input
    tower: Array  # of one layer
    space: Workspace  # with a row for each patch


class Grid(NamedTuple):
    """Everything is flat, with channels last."""

    sources: Array  # where each of its `weights` lies among the policy's. They begin with the embedding
    weights: Array
    gradient: Array
    columns: Array  # [squares, codes of a square]: in an observation's codes
    first_positions: Array  # of each of a square's codes, in the embedding
    first: Convolution
    second: Convolution
    embedded: Array  # and later the derivative by that
    normed: Array  # [rows, features], and then each row's factor
    grads: Array  # by those
    tower_grads: Array  # room for the derivative by a tower's dense input


@kernel
def convolve(grid: Grid, weights: Array, codes: Array, rows: Array, towers: Array, width: int) -> None:
    """Fill in the end of each row of `towers`."""
    own, (squares, depth), count = grid.weights, grid.columns.shape, len(rows)
    for i in range(len(own)):
        own[i] = weights[grid.sources[i]]
    for b in range(count):
        for square in range(squares):
            target = grid.embedded[(b * squares + square) * EMBEDDING :]
            for i in range(EMBEDDING):
                target[i] = 0
            for k in range(depth):
                source = own[(codes[rows[b], grid.columns[square, k]] + grid.first_positions[k]) * EMBEDDING :]
                for i in range(EMBEDDING):
                    target[i] += source[i]
    _apply(grid.first, own, grid.embedded, count)
    _apply(grid.second, own, grid.first.space.activations[1], count)
    patches, size = len(grid.second.taps), grid.grads.shape[1]
    for b in range(count):
        values, mean, variance = grid.second.space.activations[1, b * size : (b + 1) * size], f32(0), f32(0)
        for i in range(size):
            mean += values[i] / f32(size)
        for i in range(size):
            variance += (values[i] - mean) * (values[i] - mean) / f32(size)
        factor = grid.normed[b, size] = f32(1 / math.sqrt(variance + NORM_FLOOR))
        for i in range(size):
            grid.normed[b, i], grid.grads[b, i] = (values[i] - mean) * factor, 0
        target, filters = towers[(b + 1) * width - size :], size // patches
        for patch in range(patches):
            for i in range(filters):
                target[i * patches + patch] = f32(FEATURE_SCALE) * grid.normed[b, patch * filters + i]


@kernel
def take_grid_grads(grid: Grid, weights: Array, tower: Array, space: Workspace, rows: int) -> None:
    """After a tower's backward pass."""
    patches, size, width = len(grid.second.taps), grid.grads.shape[1], tower[0, 2]
    input_slopes(grid.tower_grads, weights, tower[0], space, space.slopes[0], rows)
    for b in range(rows):
        source, filters = grid.tower_grads[(b + 1) * width - size :], size // patches
        for patch in range(patches):
            for i in range(filters):
                grid.grads[b, patch * filters + i] += f32(FEATURE_SCALE) * source[i * patches + patch]


@kernel
def learn_grid(grid: Grid, gradient: Array, codes: Array, rows: Array) -> None:
    """Fill its part of `gradient`, once every tower has given its grads."""
    own, (squares, depth), count, size = grid.gradient, grid.columns.shape, len(rows), grid.grads.shape[1]
    for i in range(len(own)):
        own[i] = 0
    for b in range(count):
        grads, normed, mean, along = grid.grads[b], grid.normed[b], f32(0), f32(0)
        for i in range(size):
            mean += grads[i] / f32(size)
            along += grads[i] * normed[i] / f32(size)
        slopes = grid.second.space.slopes[0, b * size :]
        for i in range(size):
            slopes[i] = (grads[i] - mean - normed[i] * along) * normed[size]
    _pass_back(grid.second, grid.weights, own, grid.first.space.slopes[0], count)
    _pass_back(grid.first, grid.weights, own, grid.embedded, count)
    for b in range(count):
        for square in range(squares):
            source = grid.embedded[(b * squares + square) * EMBEDDING :]
            for k in range(depth):
                target = own[(codes[rows[b], grid.columns[square, k]] + grid.first_positions[k]) * EMBEDDING :]
                for i in range(EMBEDDING):
                    target[i] += source[i]
    for i in range(len(own)):
        gradient[grid.sources[i]] = own[i]


@kernel
def _apply(layer: Convolution, weights: Array, inputs: Array, rows: int) -> None:
    """Both layers read as many channels as the embedding has."""
    space, taps = layer.space, layer.taps.reshape(-1)
    for b in range(rows):
        for tap in range(len(taps)):
            source = inputs[(b * layer.squares + taps[tap]) * EMBEDDING :]
            target = space.activations[0, (b * len(taps) + tap) * EMBEDDING :]
            for i in range(EMBEDDING):
                target[i] = source[i]
    forward(weights, layer.tower, space.activations, space.hot, taps[:0], space.spare, rows * len(layer.taps))


@kernel
def _pass_back(layer: Convolution, weights: Array, gradient: Array, earlier: Array, rows: int) -> None:
    """From the derivative by its outputs, which is in its slopes, to that by its inputs."""
    space, taps, patches = layer.space, layer.taps.reshape(-1), rows * len(layer.taps)
    slopes, outputs = space.slopes[0], space.activations[1]
    for i in range(patches * layer.tower[0, 3]):
        slopes[i] = slopes[i] if outputs[i] > 0 else f32(0)
    backward(weights, gradient, layer.tower, space, taps[:0], patches)
    input_slopes(space.activations[0], weights, layer.tower[0], space, slopes, patches)
    for i in range(rows * layer.squares * EMBEDDING):
        earlier[i] = 0
    for b in range(rows):
        for tap in range(len(taps)):
            source = space.activations[0, (b * len(taps) + tap) * EMBEDDING :]
            target = earlier[(b * layer.squares + taps[tap]) * EMBEDDING :]
            for i in range(EMBEDDING):
                target[i] += source[i]
