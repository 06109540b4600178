"""The losses of ppo/losses.py, with their derivatives by each tower's outputs.

Each adds its figures, in the order of `PPO_FIGURES`, to `totals`.
"""

import math
from typing import NamedTuple

from numpy import float32 as f32
from numpy import ndarray as Array

from icm.compiled.beta import beta_entropy, beta_log_prob
from icm.compiled.dense import Inputs
from icm.compiled.distributions import softmax_segments
from icm.compiled.jit import kernel
from icm.nets.continuous import HALF_LOG_TWO_PI


class Rows(NamedTuple):
    """A whole rollout, a row per step."""

    inputs: Inputs
    allowed: Array
    action: Array
    old_log_prob: Array
    value_pred: Array
    returns: Array
    advantage: Array


class Coefficients(NamedTuple):
    """Infinity turns `value_clip` and `max_grad_norm` off."""

    rate: float
    clip: float
    value_clip: float
    value_coef: float
    entropy_coef: float
    max_grad_norm: float


@kernel
def actor_slopes(
    outputs: Array,
    slopes: Array,
    gaussian: tuple[Array, Array, Array],
    betas: int | None,
    edges: Array,
    data: Rows,
    rows: Array,
    coefficients: Coefficients,
    totals: Array,
) -> None:
    """With g = dL/d(log prob) = -r * A where the clip is not binding, and c the entropy coefficient:

    dL/d(logit j) = g * ([j was chosen] - p[j]) + c * p[j] * (log p[j] + the segment's entropy)
    dL/d(mean) = g * z / std, and dL/d(log std) = g * (z^2 - 1) - c, where z = (action - mean) / std
    """
    segments, first_mean, share = len(edges) - 1, edges[len(edges) - 1], 1.0 / len(rows)
    allowed, actions, old_log_prob, advantages = data.allowed, data.action, data.old_log_prob, data.advantage
    log_std, log_std_gradient, precision = gaussian  # the last is room for 1 / std
    log_scale = 0.0
    for i in range(len(log_std)):
        precision[i] = math.exp(-log_std[i])
        log_scale += log_std[i] + HALF_LOG_TWO_PI
        log_std_gradient[i] -= coefficients.entropy_coef
    totals[2] += log_scale + 0.5 * len(log_std)
    for b in range(len(rows)):
        row = rows[b]
        softmax_segments(outputs[b], allowed[row], edges, slopes[b])  # slopes holds p, until it is replaced
        log_ratio = -log_scale - old_log_prob[row, 0]
        for segment in range(segments):
            log_ratio += outputs[b, edges[segment] + int(actions[row, segment])]
        for i in range(len(log_std)):
            z = (actions[row, segments + i] - outputs[b, first_mean + i]) * precision[i]
            slopes[b, first_mean + i] = z
            log_ratio -= 0.5 * z * z
        if betas is not None:
            log_ratio += _beta_slopes(outputs[b, first_mean:], slopes[b, first_mean:], actions[row, segments:])
        ratio, advantage = math.exp(f32(log_ratio)), advantages[row, 0]
        held = min(max(ratio, 1 - coefficients.clip), 1 + coefficients.clip)
        binding = (ratio - held) * advantage > 0
        g = 0.0 if binding else -ratio * advantage * share
        totals[0] -= (held if binding else ratio) * advantage * share
        totals[3] += (ratio - 1 - log_ratio) * share
        totals[4] += share if held != ratio else 0.0
        for segment in range(segments):
            entropy = 0.0
            for j in range(edges[segment], edges[segment + 1]):
                entropy -= slopes[b, j] * outputs[b, j]
            totals[2] += entropy * share
            for j in range(edges[segment], edges[segment + 1]):
                slopes[b, j] *= coefficients.entropy_coef * share * (outputs[b, j] + entropy) - g
            slopes[b, edges[segment] + int(actions[row, segment])] += g
        for i in range(len(log_std)):
            z = slopes[b, first_mean + i]
            slopes[b, first_mean + i] = g * z * precision[i]
            log_std_gradient[i] += g * (z * z - 1)
        if betas is not None:
            for first in range(first_mean, first_mean + betas):
                entropy, by_first, by_second = beta_entropy(outputs[b, first], outputs[b, first + betas])
                slopes[b, first] = g * slopes[b, first] - coefficients.entropy_coef * share * by_first
                slopes[b, first + betas] = g * slopes[b, first + betas] - coefficients.entropy_coef * share * by_second
                totals[2] += entropy * share


@kernel
def likelihood_slopes(
    outputs: Array,
    slopes: Array,
    gaussian: tuple[Array, Array, Array],
    betas: int | None,
    edges: Array,
    data: Rows,
    rows: Array,
) -> float:
    """For L = -mean(log prob). Returns the sum of the log probabilities."""
    segments, first_mean, total = len(edges) - 1, edges[len(edges) - 1], 0.0
    log_std, log_std_gradient, _ = gaussian
    for b in range(len(rows)):
        action, share = data.action[rows[b]], 1.0 / len(rows)
        softmax_segments(outputs[b], data.allowed[rows[b]], edges, slopes[b])
        for j in range(first_mean):
            slopes[b, j] *= share
        for segment in range(segments):
            slopes[b, edges[segment] + int(action[segment])] -= share
            total += outputs[b, edges[segment] + int(action[segment])]
        for i in range(len(log_std)):
            precision = math.exp(-log_std[i])
            z = (action[segments + i] - outputs[b, first_mean + i]) * precision
            slopes[b, first_mean + i] = -share * z * precision
            log_std_gradient[i] += share * (1 - z * z)
            total -= 0.5 * z * z + log_std[i] + HALF_LOG_TWO_PI
        if betas is not None:
            total += _beta_slopes(outputs[b, first_mean:], slopes[b, first_mean:], action[segments:])
            for j in range(first_mean, first_mean + 2 * betas):
                slopes[b, j] *= -share
    return total


@kernel
def _beta_slopes(outputs: Array, slopes: Array, values: Array) -> float:
    """Of one row's log density, which it returns."""
    total, count = 0.0, len(values)
    for i in range(count):
        log_prob, slopes[i], slopes[count + i] = beta_log_prob(outputs[i], outputs[count + i], values[i])
        total += log_prob
    return total


@kernel
def critic_slopes(
    values: Array, slopes: Array, data: Rows, rows: Array, coefficients: Coefficients, totals: Array
) -> None:
    """dL/dV = value_coef * (V - R), or 0 where the clipped value's error is the larger."""
    share, clip, old_values, returns = 1.0 / len(rows), coefficients.value_clip, data.value_pred, data.returns
    for b in range(len(rows)):
        for stream in range(values.shape[1]):
            value, old, target = values[b, stream], old_values[rows[b], stream], returns[rows[b], stream]
            held = min(max(value, old - clip), old + clip)
            binding = held != value and abs(held - target) > abs(value - target)
            error = held - target if binding else value - target
            totals[1] += 0.5 * error * error * share
            slopes[b, stream] = 0.0 if binding else coefficients.value_coef * error * share
