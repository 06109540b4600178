"""The steps of learners/replay_steps.py, many minibatches in one call."""

import math
from typing import NamedTuple

from numpy import float32 as f32
from numpy import ndarray as Array

from icm.compiled.acting import normalize
from icm.compiled.adam import Buffers, adam_step
from icm.compiled.baton import OVER, offer, take, take_back
from icm.compiled.dense import Workspace, backward, forward, input_slopes, matrix, pass_back
from icm.compiled.distributions import softmax_segments
from icm.compiled.jit import kernel, long_kernel
from icm.compiled.one_hot import list_exceptions
from icm.compiled.update import Network
from icm.nets.dense import RMS_FLOOR


class Seen(NamedTuple):
    """The stored observations, and what turns them into inputs."""

    vector: Array
    codes: Array
    allowed: Array
    normalizer: Array
    first_positions: Array
    usual: Array
    columns: Array  # of the vector, those that the actor reads
    critic_columns: Array
    row: Array  # room for one vector


class Critic(NamedTuple):
    """Both workspaces share one `hot`."""

    buffers: Buffers
    target: Array  # the target network's weights
    tower: Array
    space: Workspace
    limits: Array  # [2, continuous values]
    targets: Array  # room for one minibatch's


class Minibatches(NamedTuple):
    """Each is [minibatches, rows, ...]."""

    places: Array
    later_places: Array
    actions: Array
    returns: Array
    discounts: Array


class Rates(NamedTuple):
    learning_rate: float
    max_grad_norm: float
    target_rate: float
    caution: float
    temperature: float
    action_step: float
    action_decay: float
    lowest_value: float
    highest_value: float


@long_kernel
def run_minibatches(
    actor: Network,
    space: Workspace,
    critic: Critic,
    seen: Seen,
    batches: Minibatches,
    steps: int,
    rates: Rates,
    totals: Array,
    baton: Array,
    assists: bool,
) -> None:
    """`steps` counts the critic's so far. Adds the squares of its errors and of its targets to `totals`.

    A second thread that `assists`, in workspaces of its own, takes the actor's gradients over. Both threads must run
    the one call of `_learn_actions`, since two would be optimised apart and round differently.
    """
    weights, target = critic.buffers.weights, critic.target
    for turn in range(len(batches.places) + assists):
        number = take(baton) if assists else turn
        if number == OVER:
            return
        places, later = batches.places[number], batches.later_places[number]
        steps += 1
        is_offered = steps % 2 == 0 and actor.gaussians > 0  # choices alone need the critic's pass first
        if not assists:
            if is_offered:
                offer(baton, number)
            _gather(actor, space, critic, seen, later)
            _run_actor(actor, space, critic, seen, later)
            forward(target, critic.tower, critic.space.activations, space.hot, seen.usual, space.spare, len(later))
            _fill_targets(actor, space, critic, batches.returns[number], batches.discounts[number], rates)
        _gather(actor, space, critic, seen, places)
        if not assists:
            _learn_values(actor, critic, seen.usual, batches.actions[number], rates.caution, totals)
        if assists or (take_back(baton, number) if is_offered else steps % 2 == 0):
            _learn_actions(actor, space, critic, seen, places, rates)
        if assists:
            continue
        if steps % 2 == 0:
            adam_step(actor.buffers, steps // 2, rates.learning_rate, rates.max_grad_norm)
        adam_step(critic.buffers, steps, rates.learning_rate, rates.max_grad_norm)
        for i in range(len(weights)):
            target[i] += f32(rates.target_rate) * (weights[i] - target[i])


@kernel
def _gather(actor: Network, space: Workspace, critic: Critic, seen: Seen, places: Array) -> None:
    """Into the inputs of both networks."""
    width, critic_width = actor.actor[0, 2], critic.tower[0, 2]
    for b in range(len(places)):
        inputs, critic_inputs = space.activations[0, b * width :], critic.space.activations[0, b * critic_width :]
        normalize(seen.row, seen.vector[places[b]], seen.normalizer)
        for i in range(width):
            inputs[i] = seen.row[seen.columns[i]]
        for i in range(len(seen.critic_columns)):
            critic_inputs[i] = seen.row[seen.critic_columns[i]]
        hot, codes = space.hot[b], seen.codes[places[b]]
        for i in range(len(hot)):
            hot[i] = codes[i] + seen.first_positions[i]
        list_exceptions(hot, hot, seen.usual)


@kernel
def _run_actor(actor: Network, space: Workspace, critic: Critic, seen: Seen, places: Array) -> None:
    """Leaves its probabilities in the last layer's slopes, and its continuous values in the critic's input."""
    tower, rows, layers = actor.actor, len(places), len(actor.actor)
    forward(actor.buffers.weights, tower, space.activations, space.hot, seen.usual, space.spare, rows)
    outputs = matrix(space.activations[layers], rows, tower[layers - 1, 3])
    probabilities = matrix(space.slopes[layers - 1], rows, tower[layers - 1, 3])
    for b in range(rows):
        softmax_segments(outputs[b], seen.allowed[places[b]], actor.edges, probabilities[b])
        _put_continuous(critic, b, outputs[b, actor.edges[len(actor.edges) - 1] :])


@kernel
def _put_continuous(critic: Critic, b: int, values: Array) -> None:
    inputs = critic.space.activations[0, (b + 1) * critic.tower[0, 2] - len(values) :]
    for i in range(len(values)):
        inputs[i] = min(max(values[i], critic.limits[0, i]), critic.limits[1, i])


@kernel
def _fill_targets(
    actor: Network, space: Workspace, critic: Critic, returns: Array, discounts: Array, rates: Rates
) -> None:
    rows, layers, choices = len(returns), len(actor.actor), actor.edges[len(actor.edges) - 1]
    probabilities = matrix(space.slopes[layers - 1], rows, actor.actor[layers - 1, 3])
    outputs = matrix(critic.space.activations[layers], rows, 1 + choices)
    for b in range(rows):
        value = outputs[b, 0]
        for j in range(choices):
            value += probabilities[b, j] * outputs[b, 1 + j]
        critic.targets[b] = returns[b] + discounts[b] * min(max(value, rates.lowest_value), rates.highest_value)


@kernel
def _learn_values(actor: Network, critic: Critic, usual: Array, actions: Array, caution: float, totals: Array) -> None:
    """Leaves the gradient of the squared error in the critic's buffers."""
    edges, tower, space, rows = actor.edges, critic.tower, critic.space, len(actions)
    segments, layers = len(edges) - 1, len(tower)
    for b in range(rows):
        _put_continuous(critic, b, actions[b, segments:])
    forward(critic.buffers.weights, tower, space.activations, space.hot, usual, space.spare, rows)
    outputs = matrix(space.activations[layers], rows, tower[layers - 1, 3])
    slopes = matrix(space.slopes[layers - 1], rows, tower[layers - 1, 3])
    _clear(space.slopes[layers - 1, : slopes.size])
    for b in range(rows):
        value = outputs[b, 0]
        for segment in range(segments):
            value += outputs[b, 1 + edges[segment] + int(actions[b, segment])]
        error = value - critic.targets[b]
        totals[0] += error * error
        totals[1] += critic.targets[b] * critic.targets[b]
        slopes[b, 0] = (error + f32(caution) * abs(error)) / rows
        for segment in range(segments):
            slopes[b, 1 + edges[segment] + int(actions[b, segment])] = slopes[b, 0]
    _clear(critic.buffers.gradient)
    backward(critic.buffers.weights, critic.buffers.gradient, tower, space, usual, rows)


@kernel
def _learn_actions(actor: Network, space: Workspace, critic: Critic, seen: Seen, places: Array, rates: Rates) -> None:
    """Leaves the gradient of the actor's loss in its buffers. The critic has just been run on these rows."""
    tower, rows, layers, edges = critic.tower, len(places), len(critic.tower), actor.edges
    _run_actor(actor, space, critic, seen, places)
    outputs = matrix(space.activations[layers], rows, actor.actor[layers - 1, 3])
    slopes = matrix(space.slopes[layers - 1], rows, actor.actor[layers - 1, 3])
    if actor.gaussians:
        forward(critic.buffers.weights, tower, critic.space.activations, space.hot, seen.usual, space.spare, rows)
        _continuous_slopes(outputs, slopes, critic, edges[len(edges) - 1], rates)
    values = matrix(critic.space.activations[layers], rows, tower[layers - 1, 3])
    for segment in range(len(edges) - 1):
        _choice_slopes(slopes, values, seen.allowed, places, edges[segment], edges[segment + 1], rates.temperature)
    _clear(actor.buffers.gradient)
    backward(actor.buffers.weights, actor.buffers.gradient, actor.actor, space, seen.usual, rows)


@kernel
def _continuous_slopes(outputs: Array, slopes: Array, critic: Critic, choices: int, rates: Rates) -> None:
    """Towards the action, moved along the critic's gradient. `slopes` holds the choices' probabilities."""
    tower, space, rows, layers = critic.tower, critic.space, len(outputs), len(critic.tower)
    last = matrix(space.slopes[layers - 1], rows, 1 + choices)
    for b in range(rows):
        last[b, 0] = 1
        for j in range(choices):
            last[b, 1 + j] = slopes[b, j]
    for k in range(layers - 1, 0, -1):
        pass_back(critic.buffers.weights, tower, k, space, rows)
    input_slopes(space.activations[0], critic.buffers.weights, tower[0], space, space.slopes[0], rows)
    count = outputs.shape[1] - choices
    grads, first, total = matrix(space.activations[0], rows, tower[0, 2]), tower[0, 2] - count, 0.0
    for b in range(rows):
        for i in range(count):
            total += grads[b, first + i] * grads[b, first + i]
    stride = rates.action_step / (math.sqrt(total / (rows * count)) + RMS_FLOOR)
    for b in range(rows):
        for i in range(count):
            mean = outputs[b, choices + i]
            wanted = (1 - rates.action_decay) * mean + stride * grads[b, first + i]
            wanted = min(max(wanted, critic.limits[0, i]), critic.limits[1, i])
            slopes[b, choices + i] = (mean - wanted) / rows


@kernel
def _choice_slopes(
    slopes: Array, values: Array, allowed: Array, places: Array, start: int, stop: int, temperature: float
) -> None:
    """Of the cross-entropy to softmax(A / (temperature * the mean regret)). `values` is overwritten."""
    rows, regret, count = len(places), 0.0, 0
    for b in range(rows):
        best = _largest(values[b, 1:], allowed[places[b]], start, stop)
        for j in range(start, stop):
            values[b, 1 + j] -= best
            if allowed[places[b], j]:
                regret -= values[b, 1 + j]
                count += 1
    sharpness = f32(1 / (temperature * regret / count + RMS_FLOOR))
    for b in range(rows):
        total = f32(0)
        for j in range(start, stop):
            values[b, 1 + j] = math.exp(max(values[b, 1 + j] * sharpness, f32(-30))) if allowed[places[b], j] else 0
            total += values[b, 1 + j]
        for j in range(start, stop):
            slopes[b, j] = (slopes[b, j] - values[b, 1 + j] / total) / f32(rows)


@kernel
def _largest(values: Array, allowed: Array, start: int, stop: int) -> f32:
    largest = f32(-math.inf)
    for j in range(start, stop):
        if allowed[j] and values[j] > largest:
            largest = values[j]
    return largest


@kernel
def _clear(values: Array) -> None:
    for i in range(len(values)):
        values[i] = 0
