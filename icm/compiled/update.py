"""One epoch of PPO in one call: gather, forwards, losses, backwards, clip and Adam, for each minibatch."""

from typing import NamedTuple

from numpy import ndarray as Array

from icm.compiled.adam import Buffers, adam_step
from icm.compiled.dense import Workspace, backward, forward, gather, matrix
from icm.compiled.jit import entry_kernel
from icm.compiled.losses import Coefficients, Rows, actor_slopes, critic_slopes


class Network(NamedTuple):
    buffers: Buffers  # they start with the Gaussian's log spread
    actor: Array
    critic: Array
    edges: Array


@entry_kernel
def run_epoch(
    network: Network, space: Workspace, data: Rows, order: Array, steps: int, coefficients: Coefficients, totals: Array
) -> int:
    """Takes rows from `order`, a workspace full at a time. Returns Adam's new count of steps."""
    weights, gradient = network.buffers.weights, network.buffers.gradient
    activations, hot = space.activations, space.hot
    spreads, layers, usual = data.action.shape[1] - (len(network.edges) - 1), len(network.actor), data.inputs.usual
    for start in range(0, len(order), len(hot)):
        rows = order[start : start + len(hot)]
        for b in range(len(rows)):
            gather(space, b, data.inputs, rows[b])
        for i in range(len(gradient)):
            gradient[i] = 0
        for is_actor, tower in ((True, network.actor), (False, network.critic)):
            forward(weights, tower, activations, hot, usual, space.spare, len(rows))
            outputs = matrix(activations[layers], len(rows), tower[layers - 1, 3])
            slopes = matrix(space.slopes[layers - 1], len(rows), tower[layers - 1, 3])
            if is_actor:
                gaussian = weights[:spreads], gradient[:spreads], space.spare
                actor_slopes(outputs, slopes, gaussian, network.edges, data, rows, coefficients, totals)
            else:
                critic_slopes(outputs, slopes, data, rows, coefficients, totals)
            backward(weights, gradient, tower, space, usual, len(rows))
        steps += 1
        totals[5] += adam_step(network.buffers, steps, coefficients.rate, coefficients.max_grad_norm)
    return steps
