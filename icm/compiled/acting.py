"""Normalise, run the actor, sample and store: one call for each step."""

from numpy import ndarray as Array

from icm.compiled.dense import forward, matrix
from icm.compiled.distributions import sample, softmax_segments
from icm.compiled.jit import entry_kernel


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
    step: int,
) -> None:
    """`normalizer` has the rows shift, scale and limit. `hot` is this step's; after it come whole fields."""
    _, envs, width = vector.shape
    for env in range(envs):
        for i in range(width):
            x, limit = (vector[step, env, i] - normalizer[0, i]) * normalizer[1, i], normalizer[2, i]
            x = limit if x > limit else x
            activations[0, env * width + i] = -limit if x < -limit else x
    forward(weights, tower, activations, hot, edges[:0], activations[0], envs)  # `hot` lists every position
    outputs, probabilities = matrix(activations[len(tower)], envs, tower[len(tower) - 1, 3]), activations[0]
    log_std = weights[: action.shape[2] - (len(edges) - 1)]
    for env in range(envs):
        softmax_segments(outputs[env], allowed[step, env], edges, probabilities)
        log_prob[step, env, 0] = sample(
            outputs[env], probabilities, edges, log_std, noise[step, env], action[step, env]
        )
