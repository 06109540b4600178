"""nets/memory.py in kernels: a tanh layer, and then the recurrent one, whose output ends the towers' dense input."""

from typing import NamedTuple

from numpy import float32 as f32
from numpy import ndarray as Array

from icm.compiled.dense import Inputs, Workspace, backward, forward, gather, input_slopes, sum_gradient
from icm.compiled.jit import kernel
from icm.compiled.matmul import matmul, transpose
from icm.compiled.recurrent import Tape, roll_back, unroll


class Recurrence(NamedTuple):
    embed: Array  # a tower of one layer
    space: Workspace  # its own
    tape: Tape
    weights_at: tuple[int, int]  # of the input, and of the state
    biases_at: tuple[int, int]
    transposed: Array  # both weights, flat
    tower_grads: Array  # room for the derivative by a tower's dense input


class Sequences(NamedTuple):
    """For each row of a rollout."""

    inputs: Inputs  # of the tanh layer
    states: Array
    starts: Array


@kernel
def advance(memory: Recurrence, weights: Array, usual: Array, rows: int) -> None:
    """From the tanh layer's input in its workspace, to the tape's `after`."""
    space, tape = memory.space, memory.tape
    size, width = tape.before.shape[2], tape.gates.shape[1]
    forward(weights, memory.embed, space.activations, space.hot, usual, space.spare, rows)
    bias = weights[memory.biases_at[0] :]
    matmul(tape.gates[0], space.activations[1], memory.transposed[0], bias, (rows, size, width), (size, 1, 0))
    unroll(tape, memory.transposed[1], weights[memory.biases_at[1] :], rows)


@kernel
def load_state(tape: Tape, place: int, state: Array) -> None:
    size = tape.before.shape[2]
    for part in range(tape.gates.shape[1] // size - 2):  # a GRU has no cell
        for i in range(size):
            tape.before[part, place, i] = state[part * size + i]


@kernel
def recall(memory: Recurrence, sequences: Sequences, weights: Array, rows: Array, towers: Array, width: int) -> None:
    """Fill in the end of each row of `towers`, their dense input."""
    tape = memory.tape
    size = tape.before.shape[2]
    for which in range(2):
        transpose(memory.transposed[which], weights[memory.weights_at[which] :], tape.gates.shape[1], size)
    for b in range(len(rows)):
        gather(memory.space, b, sequences.inputs, rows[b])
        tape.starts[b] = sequences.starts[rows[b]]
        if tape.starts[b]:
            load_state(tape, b, sequences.states[rows[b]])
    advance(memory, weights, sequences.inputs.usual, len(rows))
    for b in range(len(rows)):
        target, output, grads = towers[(b + 1) * width - size :], tape.after[0, b], tape.grads[0, b]
        for i in range(size):
            target[i], grads[i] = output[i], 0


@kernel
def take_grads(memory: Recurrence, weights: Array, tower: Array, space: Workspace, rows: int) -> None:
    """After a tower's backward pass."""
    size, width = memory.tape.before.shape[2], tower[0, 2]
    input_slopes(memory.tower_grads, weights, tower[0], space, space.slopes[0], rows)
    for b in range(rows):
        source, grads = memory.tower_grads[(b + 1) * width - size :], memory.tape.grads[0, b]
        for i in range(size):
            grads[i] += source[i]


@kernel
def learn_memory(memory: Recurrence, weights: Array, gradient: Array, usual: Array, rows: int) -> None:
    """Fill its part of `gradient`, once every tower has given its grads."""
    space, tape = memory.space, memory.tape
    size, width, embedded = tape.before.shape[2], tape.gates.shape[1], space.activations[1]
    roll_back(tape, weights[memory.weights_at[1] :], rows)
    for which in range(2):
        grads = (tape.sum_grads if which else tape.input_grads).reshape(-1)
        inputs = tape.before.reshape(-1) if which else embedded
        sum_gradient(gradient[memory.weights_at[which] :], grads, inputs, (width, rows, size))
        matmul(gradient[memory.biases_at[which] :], space.one, grads, space.zeros, (1, rows, width), (0, 0, 0))
    grads, weight = space.slopes[0], weights[memory.weights_at[0] :]
    matmul(grads, tape.input_grads[0], weight, space.zeros, (rows, width, size), (width, 1, 0))
    for i in range(rows * size):
        grads[i] *= f32(1) - embedded[i] * embedded[i]
    backward(weights, gradient, memory.embed, space, usual, rows)
