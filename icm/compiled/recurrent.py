"""A GRU or an LSTM along sequences of rows, forwards and backwards. x is the input's sums, and s = W h + b.

GRU, in thirds: r = sigmoid(x1 + s1), z = sigmoid(x2 + s2), n = tanh(x3 + r * s3), and h' = n + z * (h - n).
LSTM, in quarters of x + s: i, f and o by sigmoid, and g by tanh. c' = f * c + i * g, and h' = o * tanh(c').
"""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy import ndarray as Array

from icm.compiled.dense import tanh_in_place
from icm.compiled.jit import kernel
from icm.compiled.matmul import matmul


class Tape(NamedTuple):
    """What a pass leaves behind, a row per step. `grads` are the loss's derivatives."""

    starts: Array  # where a sequence begins; the caller gives `before` there
    gates: Array  # x at first
    sums: Array  # a GRU's s, or an LSTM's tanh(c')
    input_grads: Array  # by x
    sum_grads: Array  # by s, which in an LSTM are the same
    before: Array  # [2, rows, size]: h and c
    after: Array
    grads: Array  # by `after`; the caller gives those by h


def new_tape(rows: int, size: int, has_cell: bool) -> Tape:
    gates, sums, input_grads, sum_grads = np.zeros((4, rows, (4 if has_cell else 3) * size), np.float32)
    before, after, grads = np.zeros((3, 2, rows, size), np.float32)
    return Tape(
        np.ones(rows, bool), gates, sums, input_grads, input_grads if has_cell else sum_grads, before, after, grads
    )


@kernel
def unroll(tape: Tape, transposed: Array, bias: Array, rows: int) -> None:
    size, width = tape.before.shape[2], tape.gates.shape[1]
    for row in range(rows):
        h, c, s, x = tape.before[0, row], tape.before[1, row], tape.sums[row], tape.gates[row]
        for i in range(0 if tape.starts[row] else size):
            h[i], c[i] = tape.after[0, row - 1, i], tape.after[1, row - 1, i]
        matmul(s, h, transposed, bias, (1, size, width), (size, 1, 0))
        for i in range(2 * size if width == 3 * size else width):
            x[i] += s[i]
        _sigmoid_in_place(x[: 2 * size])
        first, second, third, new_h = x[:size], x[size:], x[2 * size : 3 * size], tape.after[0, row]
        if width == 3 * size:
            s3 = s[2 * size :]
            for i in range(size):
                third[i] += first[i] * s3[i]
            tanh_in_place(third)
            for i in range(size):
                new_h[i] = third[i] + second[i] * (h[i] - third[i])
            continue
        fourth, new_c = x[3 * size :], tape.after[1, row]
        tanh_in_place(third)
        _sigmoid_in_place(fourth)
        for i in range(size):
            new_c[i] = s[i] = second[i] * c[i] + first[i] * third[i]
        tanh_in_place(s[:size])
        for i in range(size):
            new_h[i] = fourth[i] * s[i]


@kernel
def roll_back(tape: Tape, weight: Array, rows: int) -> None:
    """Each row adds to the `grads` of the one before it."""
    size, width = tape.before.shape[2], tape.gates.shape[1]
    for row in range(rows - 1, -1, -1):
        if row == rows - 1 or tape.starts[row + 1]:
            for i in range(size):
                tape.grads[1, row, i] = 0
        if width == 3 * size:
            _gru_grads(tape, row, size)
        else:
            _lstm_grads(tape, row, size)
        if not tape.starts[row]:
            earlier = tape.grads[0, row - 1]
            matmul(earlier, tape.sum_grads[row], weight, earlier, (1, width, size), (width, 1, 0))


@kernel
def _gru_grads(tape: Tape, row: int, size: int) -> None:
    gates, by_x, by_s, by_h = tape.gates[row], tape.input_grads[row], tape.sum_grads[row], tape.grads[0, row]
    r, z, n, s3, h = gates[:size], gates[size:], gates[2 * size :], tape.sums[row, 2 * size :], tape.before[0, row]
    by_x2, by_x3, by_s3 = by_x[size:], by_x[2 * size :], by_s[2 * size :]
    for i in range(size):
        by_x3[i] = by_h[i] * (f32(1) - z[i]) * (f32(1) - n[i] * n[i])
    for i in range(size):
        by_x[i] = by_x3[i] * s3[i] * r[i] * (f32(1) - r[i])
        by_s3[i] = by_x3[i] * r[i]
    for i in range(size):
        by_x2[i] = by_h[i] * (h[i] - n[i]) * z[i] * (f32(1) - z[i])
    for i in range(2 * size):
        by_s[i] = by_x[i]
    earlier = tape.grads[0, row - 1]
    for i in range(0 if tape.starts[row] else size):
        earlier[i] += by_h[i] * z[i]


@kernel
def _lstm_grads(tape: Tape, row: int, size: int) -> None:
    gates, by_x, by_h, by_c = tape.gates[row], tape.input_grads[row], tape.grads[0, row], tape.grads[1, row]
    entry, f, g, o, squashed = gates[:size], gates[size:], gates[2 * size :], gates[3 * size :], tape.sums[row]
    by_f, by_g, by_o, c = by_x[size:], by_x[2 * size :], by_x[3 * size :], tape.before[1, row]
    for i in range(size):
        by_c[i] += by_h[i] * o[i] * (f32(1) - squashed[i] * squashed[i])
        by_o[i] = by_h[i] * squashed[i] * o[i] * (f32(1) - o[i])
    for i in range(size):
        by_x[i] = by_c[i] * g[i] * entry[i] * (f32(1) - entry[i])
        by_g[i] = by_c[i] * entry[i] * (f32(1) - g[i] * g[i])
    for i in range(size):
        by_f[i] = by_c[i] * c[i] * f[i] * (f32(1) - f[i])
    earlier = tape.grads[1, row - 1]
    for i in range(0 if tape.starts[row] else size):
        earlier[i] = by_c[i] * f[i]


@kernel
def _sigmoid_in_place(values: Array) -> None:
    for i in range(len(values)):
        values[i] *= f32(0.5)
    tanh_in_place(values)
    for i in range(len(values)):
        values[i] = f32(0.5) * values[i] + f32(0.5)
