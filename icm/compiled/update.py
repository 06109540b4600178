"""One epoch of PPO, or of cloning, in one call: gather, forwards, losses, backwards, clip and Adam, for each minibatch.

Numba leaves out the code for an argument that is None, so a run compiles only what it uses.
"""

from typing import NamedTuple

from numpy import ndarray as Array

from icm.compiled.adam import Buffers, adam_step
from icm.compiled.dense import Workspace, backward, forward, gather, matrix
from icm.compiled.grids import Grid, convolve, learn_grid, take_grid_grads
from icm.compiled.jit import long_kernel
from icm.compiled.losses import Coefficients, Rows, actor_slopes, critic_slopes, likelihood_slopes
from icm.compiled.memory import Recurrence, Sequences, learn_memory, recall, take_grads
from icm.compiled.priors import Priors, add_prior_slopes

GRAD_NORM, PRIOR_KL, LIKELIHOOD, TOTALS = range(5, 9)  # places in `totals`, and its length


class Network(NamedTuple):
    buffers: Buffers  # they start with the Gaussian's log spread
    actor: Array
    critic: Array
    edges: Array
    gaussians: int


@long_kernel
def run_epoch(
    network: Network,
    space: Workspace,
    data: Rows,
    order: Array,
    bounds: Array,
    steps: int,
    coefficients: Coefficients,
    totals: Array,
    betas: int | None,
    memory: tuple[Recurrence, Sequences] | None,
    grid: tuple[Grid, Array] | None,
    priors: Priors | None,
    clones: bool,
) -> int:
    """Each minibatch lies in `order` between two `bounds`. Returns Adam's new count of steps."""
    weights, gradient = network.buffers.weights, network.buffers.gradient
    activations, edges, layers, usual = space.activations, network.edges, len(network.actor), data.inputs.usual
    gaussian = weights[: network.gaussians], gradient[: network.gaussians], space.spare
    for number in range(len(bounds) - 1):
        rows = order[bounds[number] : bounds[number + 1]]
        for b in range(len(rows)):
            gather(space, b, data.inputs, rows[b])
        for i in range(len(gradient)):
            gradient[i] = 0
        if memory is not None:
            recall(memory[0], memory[1], weights, rows, activations[0], network.actor[0, 2])
        if grid is not None:
            convolve(grid[0], weights, grid[1], rows, activations[0], network.actor[0, 2])
        for is_actor, tower in ((False, network.critic), (True, network.actor)):
            if clones and not is_actor:
                continue
            forward(weights, tower, activations, space.hot, usual, space.spare, len(rows))
            outputs = matrix(activations[layers], len(rows), tower[layers - 1, 3])
            slopes = matrix(space.slopes[layers - 1], len(rows), tower[layers - 1, 3])
            if clones:
                totals[LIKELIHOOD] += likelihood_slopes(outputs, slopes, gaussian, betas, edges, data, rows)
            elif is_actor:
                actor_slopes(outputs, slopes, gaussian, betas, edges, data, rows, coefficients, totals)
                if priors is not None:
                    totals[PRIOR_KL] += add_prior_slopes(outputs, slopes, gaussian, edges, rows, priors)
            else:
                critic_slopes(outputs, slopes, data, rows, coefficients, totals)
            backward(weights, gradient, tower, space, usual, len(rows))
            if memory is not None:
                take_grads(memory[0], weights, tower, space, len(rows))
            if grid is not None:
                take_grid_grads(grid[0], weights, tower, space, len(rows))
        if grid is not None:
            learn_grid(grid[0], gradient, len(rows))
        if memory is not None:
            learn_memory(memory[0], weights, gradient, usual, len(rows))
        steps += 1
        totals[GRAD_NORM] += adam_step(network.buffers, steps, coefficients.rate, coefficients.max_grad_norm)
    return steps
