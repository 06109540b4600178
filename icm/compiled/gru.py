"""A GRU along whole sequences in one call. On the CPU, torch fuses only the LSTM, and steps a GRU call by call.

With x = the input's sums and s = W h + b, each in thirds: r = sigmoid(x1 + s1), z = sigmoid(x2 + s2),
n = tanh(x3 + r * s3), and h' = n + z * (h - n).
"""

from typing import Any

import numpy as np
import torch
from numpy import float32 as f32
from numpy import ndarray as Array
from torch import Tensor, nn

from icm.compiled.dense import tanh_in_place
from icm.compiled.jit import announcing_compilation, entry_kernel
from icm.compiled.matmul import matmul


def unroll_gru(gru: nn.Module, inputs: Tensor, states: Tensor, lengths: list[int]) -> Tensor:
    """The output for each row, where rows form sequences that start from their first row's state."""
    starts = np.zeros(len(inputs), bool)
    starts[np.cumsum(lengths) - lengths] = True
    input_weight, weight, input_bias, bias = gru.parameters()
    return _Unrolled.apply(nn.functional.linear(inputs, input_weight, input_bias), weight, bias, states, starts)


class _Unrolled(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor, states: Tensor, starts: Array) -> Tensor:
        gates, before = inputs.numpy(force=True).copy(), states.numpy(force=True).copy()
        sums, outputs = np.empty_like(gates), np.empty_like(before)
        transposed = weight.detach().T.flatten().numpy()
        with announcing_compilation():
            _forwards(gates, sums, before, outputs, transposed, bias.numpy(force=True), starts)
        context.kept = gates, sums, before, weight.numpy(force=True).ravel(), starts
        return torch.from_numpy(outputs)

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        gates, sums, before, weight, starts = context.kept
        by_input, by_sums = torch.empty(gates.shape), torch.empty(gates.shape)
        _backwards(by_input.numpy(), by_sums.numpy(), slopes.numpy().copy(), gates, sums, before, weight, starts)
        return by_input, by_sums.T @ torch.from_numpy(before), by_sums.sum(0), None, None


@entry_kernel
def _forwards(
    gates: Array, sums: Array, before: Array, outputs: Array, weight: Array, bias: Array, starts: Array
) -> None:
    """`gates` goes from x to (r, z, n), and `before` from the stored states to those that were really used."""
    size = before.shape[1]
    for row in range(len(gates)):
        h, s, g = before[row], sums[row], gates[row]
        for i in range(0 if starts[row] else size):
            h[i] = outputs[row - 1, i]
        matmul(s, h, weight, bias, (1, size, 3 * size), (size, 1, 0))
        for i in range(2 * size):
            g[i] = f32(0.5) * (g[i] + s[i])
        tanh_in_place(g[: 2 * size])
        for i in range(2 * size):
            g[i] = f32(0.5) * g[i] + f32(0.5)
        z, n, s3 = g[size:], g[2 * size :], s[2 * size :]
        for i in range(size):
            n[i] += g[i] * s3[i]
        tanh_in_place(n)
        for i in range(size):
            outputs[row, i] = n[i] + z[i] * (h[i] - n[i])


@entry_kernel
def _backwards(
    by_input: Array,
    by_sums: Array,
    slopes: Array,
    gates: Array,
    sums: Array,
    before: Array,
    weight: Array,
    starts: Array,
) -> None:
    """From the loss's derivative by each output, to those by x and s. Each row adds to the `slopes` before it."""
    size = before.shape[1]
    for row in range(len(gates) - 1, -1, -1):
        for i in range(size):
            r, z, n, slope = gates[row, i], gates[row, size + i], gates[row, 2 * size + i], slopes[row, i]
            by_n = slope * (f32(1) - z) * (f32(1) - n * n)
            by_input[row, i] = by_sums[row, i] = by_n * sums[row, 2 * size + i] * r * (f32(1) - r)
            by_input[row, size + i] = by_sums[row, size + i] = slope * (before[row, i] - n) * z * (f32(1) - z)
            by_input[row, 2 * size + i], by_sums[row, 2 * size + i] = by_n, by_n * r
            slopes[row, i] = f32(0) if starts[row] else slopes[row - 1, i] + slope * z
        if not starts[row]:
            matmul(slopes[row - 1], by_sums[row], weight, slopes[row], (1, 3 * size, size), (3 * size, 1, 0))
