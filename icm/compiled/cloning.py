"""The steps of ppo/cloning.py, all in one call."""

import math
from typing import Any

import numpy as np
from numpy import ndarray as Array

from icm.compiled.adam import adam_step
from icm.compiled.binding import inputs_of, workspace_for
from icm.compiled.dense import Inputs, Workspace, backward, forward, gather, matrix
from icm.compiled.distributions import softmax_segments
from icm.compiled.jit import announcing_compilation, entry_kernel
from icm.compiled.policy import network_of
from icm.compiled.update import Network
from icm.nets.adam import FlatAdam
from icm.nets.continuous import HALF_LOG_TWO_PI
from icm.nets.policy import Policy


def clone(
    policy: Policy, optimizer: FlatAdam, steps: dict[str, Any], order: Array, size: int, rate: float, max_norm: float
) -> float:
    network, code_counts = network_of(policy, optimizer), policy.spaces.observations.code_counts
    space = workspace_for([network.actor], size, len(code_counts))
    inputs = inputs_of(policy.features(steps["obs"], steps["memory"])[0], code_counts)
    allowed, actions = (np.ascontiguousarray(steps[name].numpy()) for name in ("allowed", "action"))
    with announcing_compilation():
        loss = _run_batches(network, space, inputs, allowed, actions, order, optimizer.steps, rate, max_norm)
    optimizer.steps += -(-len(order) // size)
    return loss


@entry_kernel
def _run_batches(
    network: Network,
    space: Workspace,
    inputs: Inputs,
    allowed: Array,
    actions: Array,
    order: Array,
    steps: int,
    rate: float,
    max_norm: float,
) -> float:
    """dL/d(logit j) = p[j] - [j was chosen], dL/d(mean) = -z / std, and dL/d(log std) = 1 - z^2."""
    weights, gradient, tower, edges = network.buffers.weights, network.buffers.gradient, network.actor, network.edges
    segments, layers, loss = len(edges) - 1, len(tower), 0.0
    for start in range(0, len(order), len(space.hot)):
        rows = order[start : start + len(space.hot)]
        for b in range(len(rows)):
            gather(space, b, inputs, rows[b])
        for i in range(len(gradient)):
            gradient[i] = 0
        forward(weights, tower, space.activations, space.hot, inputs.usual, space.spare, len(rows))
        outputs = matrix(space.activations[layers], len(rows), tower[layers - 1, 3])
        grads, share = matrix(space.slopes[layers - 1], len(rows), tower[layers - 1, 3]), 1.0 / len(rows)
        for b in range(len(rows)):
            action = actions[rows[b]]
            softmax_segments(outputs[b], allowed[rows[b]], edges, grads[b])
            for j in range(edges[segments]):
                grads[b, j] *= share
            for segment in range(segments):
                grads[b, edges[segment] + int(action[segment])] -= share
                loss -= outputs[b, edges[segment] + int(action[segment])]
            for i in range(len(action) - segments):  # the weights start with the log std
                precision = math.exp(-weights[i])
                z = (action[segments + i] - outputs[b, edges[segments] + i]) * precision
                grads[b, edges[segments] + i] = -share * z * precision
                gradient[i] += share * (1 - z * z)
                loss += 0.5 * z * z + weights[i] + HALF_LOG_TWO_PI
        backward(weights, gradient, tower, space, inputs.usual, len(rows))
        steps += 1
        adam_step(network.buffers, steps, rate, max_norm)
    return loss / len(order)
