"""The step of nets/adam.py, in one pass over its flat buffers."""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy import ndarray as Array

from icm.compiled.jit import kernel
from icm.nets.adam import BETA1, BETA2, EPSILON, GRADIENT_FLOOR


class Buffers(NamedTuple):
    weights: Array
    gradient: Array
    mean: Array
    square: Array
    absent: Array  # rows of (start, stop): weights that stay 0


@kernel
def adam_step(buffers: Buffers, steps: int, rate: float, max_norm: float) -> float:
    """Returns the gradient's norm before clipping."""
    weights, gradient, mean, square, absent = buffers
    for span in range(len(absent)):
        for i in range(absent[span, 0], absent[span, 1]):
            gradient[np.uint64(i)] = 0
    total = f32(0)
    for i in range(len(gradient)):
        total += gradient[i] * gradient[i]
    norm = math.sqrt(total)
    shrink = f32(min(1.0, max_norm / (norm + 1e-6)))
    correction = math.sqrt(1 - math.pow(BETA2, float(steps)))
    stride = f32(rate * correction / (1 - math.pow(BETA1, float(steps))))
    epsilon = f32(EPSILON * correction)
    for i in range(len(gradient)):
        g = gradient[i] * shrink + f32(GRADIENT_FLOOR)
        m = mean[i] + f32(1 - BETA1) * (g - mean[i])
        v = f32(BETA2) * square[i] + f32(1 - BETA2) * g * g
        mean[i], square[i] = m, v
        weights[i] -= stride * m / (np.sqrt(v) + epsilon)
    return norm
