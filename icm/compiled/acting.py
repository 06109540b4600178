"""Normalise, run the actor, sample and store: one call for each step."""

from numpy import ndarray as Array

from icm.compiled.dense import forward, matrix
from icm.compiled.distributions import sample, softmax_segments
from icm.compiled.grids import Grid, convolve
from icm.compiled.jit import entry_kernel, kernel
from icm.compiled.memory import Recurrence, advance, load_state


@entry_kernel
def act(
    weights: Array,
    tower: Array,
    edges: Array,
    normalizer: Array,
    activations: Array,
    hot: Array,
    vector: Array,
    allowed: Array,
    noise: Array,
    action: Array,
    log_prob: Array,
    gaussians: int,
    step: int,
) -> None:
    """`normalizer` has the rows shift, scale, limit and origins. `hot` is this step's; after it come whole fields."""
    _, envs, width = vector.shape
    for env in range(envs):
        normalize(activations[0, env * width :], vector[step, env], normalizer)
    forward(weights, tower, activations, hot, edges[:0], activations[0], envs)  # `hot` lists every position
    outputs, probabilities = matrix(activations[len(tower)], envs, tower[len(tower) - 1, 3]), activations[0]
    log_std = weights[:gaussians]
    for env in range(envs):
        softmax_segments(outputs[env], allowed[step, env], edges, probabilities)
        log_prob[step, env, 0] = sample(
            outputs[env], probabilities, edges, log_std, noise[step, env], action[step, env]
        )


@entry_kernel
def select(codes: Array, columns: Array, first_positions: Array, hot: Array, step: int) -> None:
    """First of all: where each category's 1 lies in the one-hot block."""
    for env in range(len(hot)):
        for i in range(len(first_positions)):
            hot[env, i] = codes[step, env, columns[i]] + first_positions[i]


@entry_kernel
def remember(
    memory: Recurrence, weights: Array, normalizer: Array, vector: Array, states: Array, towers: Array, step: int
) -> None:
    """Before `act`: writes the recurrent part of the next state, and the towers' dense input."""
    (_, envs, width), tape, embedded = vector.shape, memory.tape, memory.embed[0, 2]
    size = tape.before.shape[2]
    recurrent = states.shape[2] - (embedded - width)
    for env in range(envs):
        inputs, state = memory.space.activations[0, env * embedded :], states[step, env]
        normalize(inputs, vector[step, env], normalizer)
        for i in range(width):
            towers[step, env, i] = inputs[i]
        for i in range(embedded - width):
            inputs[width + i] = state[recurrent + i]
        load_state(tape, env, state)
    advance(memory, weights, memory.embed[0, :0], envs)
    for env in range(envs):
        for i in range(size):
            towers[step, env, width + i] = tape.after[0, env, i]
        for part in range(recurrent // size):
            for i in range(size):
                states[step + 1, env, part * size + i] = tape.after[part, env, i]


@entry_kernel
def look(
    grid: Grid, weights: Array, normalizer: Array, vector: Array, codes: Array, envs: Array, towers: Array, step: int
) -> None:
    """Before `act`: writes the towers' dense input, which ends in a grid's features."""
    for env in envs:
        normalize(towers[step, env], vector[step, env], normalizer)
    convolve(grid, weights, codes[step], envs, towers[step].reshape(-1), towers.shape[2])


@kernel
def normalize(out: Array, values: Array, normalizer: Array) -> None:
    for i in range(len(values)):
        x = values[i] if normalizer[3, i] < 0 else values[i] - values[int(normalizer[3, i])]
        x, limit = (x - normalizer[0, i]) * normalizer[1, i], normalizer[2, i]
        x = limit if x > limit else x
        out[i] = -limit if x < -limit else x
