"""Normalise, run the actor, sample and store: one call for each step."""

import numpy as np
from numpy import ndarray as Array

from icm.ppo.compiled.dense import tanh_in_place
from icm.ppo.compiled.distributions import sample, softmax_segments
from icm.ppo.compiled.jit import entry_kernel, kernel


@kernel
def _forward_one(weights: Array, tower: Array, hot: Array, scratch: Array) -> Array:
    """Row 0 of `scratch` is the dense input. For one row, plain loops beat a call into BLAS."""
    for k in range(len(tower)):
        weight_at, bias_at, width, size = tower[k, 0], tower[k, 1], tower[k, 2], tower[k, 3]
        weight, bias = weights[weight_at:bias_at].reshape(-1, size), weights[bias_at : bias_at + size]
        inputs, outputs = scratch[k], scratch[k + 1, :size]
        for j in range(size):
            outputs[j] = bias[j]
        for i in range(width):
            x = inputs[i]
            if x != 0:
                for j in range(size):
                    outputs[j] += x * weight[i, j]
        for i in range(len(hot) if k == 0 else 0):
            selected = np.uint64(width + hot[i])
            for j in range(size):
                outputs[j] += weight[selected, j]
        if k < len(tower) - 1:
            tanh_in_place(outputs)
    return scratch[len(tower)]


@entry_kernel
def act(
    weights: Array,
    tower: Array,
    edges: Array,
    normalizer: Array,
    scratch: Array,
    vector: Array,
    hot: Array,
    allowed: Array,
    noise: Array,
    action: Array,
    log_prob: Array,
    step: int,
) -> None:
    """`normalizer` has the rows shift, scale and limit. `hot` is this step's; the rest are whole fields."""
    log_std = weights[: action.shape[2] - (len(edges) - 1)]
    probabilities = scratch[len(tower) + 1]
    for env in range(vector.shape[1]):
        for i in range(vector.shape[2]):
            x, limit = (vector[step, env, i] - normalizer[0, i]) * normalizer[1, i], normalizer[2, i]
            x = limit if x > limit else x
            scratch[0, i] = -limit if x < -limit else x
        outputs = _forward_one(weights, tower, hot[env], scratch)
        softmax_segments(outputs, allowed[step, env], edges, probabilities)
        log_prob[step, env, 0] = sample(outputs, probabilities, edges, log_std, noise[step, env], action[step, env])
