"""The steps of learners/cloning.py, all in one call."""

from typing import Any

import numpy as np
from numpy import ndarray as Array

from icm.compiled.adam import adam_step
from icm.compiled.binding import workspace_for
from icm.compiled.dense import Inputs, Workspace, backward, forward, gather, matrix
from icm.compiled.jit import announcing_compilation, entry_kernel
from icm.compiled.losses import likelihood_slopes
from icm.compiled.memory import Recurrence, Sequences, learn_memory, recall, take_grads
from icm.compiled.policy import betas_of, network_of, read_rows, recurrence_of
from icm.compiled.update import Network
from icm.nets.adam import FlatAdam
from icm.nets.policy import Policy


def clone(
    policy: Policy, optimizer: FlatAdam, steps: dict[str, Any], order: Array, size: int, rate: float, max_norm: float
) -> float:
    network = network_of(policy, optimizer)
    space = workspace_for([network.actor], size, len(policy.spaces.observations.code_counts))
    inputs, sequences = read_rows(policy, steps["obs"], steps["memory"])
    memory = sequences and (recurrence_of(policy, size), sequences)
    allowed, actions = (np.ascontiguousarray(steps[name].numpy()) for name in ("allowed", "action"))
    lessons = allowed, actions, order, np.ones(size, np.float32)
    with announcing_compilation():
        loss = _run_batches(network, space, inputs, lessons, optimizer.steps, rate, max_norm, betas_of(policy), memory)
    optimizer.steps += -(-len(order) // size)
    return loss


@entry_kernel
def _run_batches(
    network: Network,
    space: Workspace,
    inputs: Inputs,
    lessons: tuple[Array, Array, Array, Array],
    steps: int,
    rate: float,
    max_norm: float,
    betas: int | None,
    memory: tuple[Recurrence, Sequences] | None,
) -> float:
    weights, gradient, tower = network.buffers.weights, network.buffers.gradient, network.actor
    allowed, actions, order, ones = lessons
    gaussian = weights[: network.gaussians], gradient[: network.gaussians], space.spare
    layers, loss = len(tower), 0.0
    for start in range(0, len(order), len(ones)):
        rows = order[start : start + len(ones)]
        for b in range(len(rows)):
            gather(space, b, inputs, rows[b])
        for i in range(len(gradient)):
            gradient[i] = 0
        if memory is not None:
            recall(memory[0], memory[1], weights, rows, space.activations[0], tower[0, 2])
        forward(weights, tower, space.activations, space.hot, inputs.usual, space.spare, len(rows))
        outputs = matrix(space.activations[layers], len(rows), tower[layers - 1, 3])
        grads = matrix(space.slopes[layers - 1], len(rows), tower[layers - 1, 3])
        loss -= likelihood_slopes(outputs, grads, gaussian, betas, network.edges, (allowed, actions, rows, ones), 1.0)
        backward(weights, gradient, tower, space, inputs.usual, len(rows))
        if memory is not None:
            take_grads(memory[0], weights, tower, space, len(rows))
            learn_memory(memory[0], weights, gradient, inputs.usual, len(rows))
        steps += 1
        adam_step(network.buffers, steps, rate, max_norm)
    return loss / len(order)
