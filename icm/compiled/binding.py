"""From torch's modules and tensors to the arrays that kernels take. Weights are shared, never copied."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from numpy import ndarray as Array

from icm.compiled.adam import Buffers
from icm.compiled.dense import LINEAR, NORMED_RELU, RELU, TANH, Inputs, Workspace
from icm.compiled.matmul import LINE
from icm.compiled.one_hot import usual_positions
from icm.nets.adam import FlatAdam
from icm.nets.dense import MLP, Dense, Features, normed_relu

ACTIVATIONS: dict[object, int] = {torch.tanh: TANH, torch.relu: RELU, normed_relu: NORMED_RELU}


def aligned_zeros(*shape: int, dtype: torch.dtype = torch.float32) -> Array:
    return torch.zeros(shape, dtype=dtype).numpy()  # torch aligns its memory to cache lines


def tower_of(mlp: MLP) -> Array:
    """The table that dense.py describes. A FlatAdam must hold the weights."""
    table = np.array([layer_of(layer, ACTIVATIONS[mlp.activation]) for layer in cast("list[Dense]", list(mlp))])
    table[-1, 4] = LINEAR
    return table


def layer_of(layer: Dense, activation: int) -> tuple[object, ...]:
    return layer.weight.storage_offset(), layer.bias.storage_offset(), layer.width.dense, len(layer.bias), activation


def buffers_of(optimizer: FlatAdam, model: torch.nn.Module) -> Buffers:
    layers = [layer for layer in model.modules() if isinstance(layer, Dense) and layer.weight.requires_grad]
    absent = [layer.weight[row] for layer in layers for row in layer.width.idle_rows]
    spans = np.array([(row.storage_offset(), row.storage_offset() + len(row)) for row in absent], np.int64)
    flat = (optimizer.weights, optimizer.gradient, optimizer.mean, optimizer.square)
    weights, gradient, mean, square = (buffer.numpy() for buffer in flat)
    return Buffers(weights, gradient, mean, square, spans.reshape(-1, 2))


def workspace_for(towers: Sequence[Array], rows: int, ones: int = 0) -> Workspace:
    """Room for any one of the towers at a time, on `rows` inputs that each hold `ones` categories."""
    layers, depth = np.concatenate(towers), max(map(len, towers))
    widest = int(layers[:, 2:4].max()) + (NORMED_RELU in layers[:, 4])  # which keeps one more number for each row
    widest = -(-widest // LINE) * LINE  # whole cache lines
    return Workspace(
        hot=aligned_zeros(rows, ones, dtype=torch.int64),
        activations=aligned_zeros(depth + 1, rows * widest),
        slopes=aligned_zeros(depth, rows * widest),
        spare=aligned_zeros(max(widest, int((layers[:, 2] * layers[:, 3]).max()))),
        zeros=aligned_zeros(widest),
        one=np.ones(1, np.float32),
    )


def inputs_of(features: Features, code_counts: Array) -> Inputs:
    hot = np.zeros((len(features.dense), 0), np.int64) if features.hot is None else features.hot.numpy()
    return Inputs(features.dense.contiguous().numpy(), hot, usual_positions(hot, code_counts))
