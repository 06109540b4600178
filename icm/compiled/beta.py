"""The Beta of nets/continuous.py, for one value. It takes the actor's two outputs for it."""

import math

from icm.compiled.jit import kernel
from icm.nets.continuous import MARGIN

LOG_TWO = math.log(2)
Triple = tuple[float, float, float]  # a figure, and its derivatives by the two outputs


@kernel
def beta_log_prob(first: float, second: float, value: float) -> Triple:
    a, b = _parameter(first), _parameter(second)
    x = min(max(0.5 * value + 0.5, MARGIN), 1 - MARGIN)
    log_x, log_rest, shared = math.log(x), math.log1p(-x), _digamma(a + b)
    log_prob = (a - 1) * log_x + (b - 1) * log_rest - _log_beta(a, b) - LOG_TWO
    return (
        log_prob,
        (log_x - _digamma(a) + shared) * _sigmoid(first),
        (log_rest - _digamma(b) + shared) * _sigmoid(second),
    )


@kernel
def beta_kl(first: float, second: float, other_a: float, other_b: float) -> Triple:
    """KL(ours, other)."""
    a, b = _parameter(first), _parameter(second)
    more_a, more_b = a - other_a, b - other_b
    kl = _log_beta(other_a, other_b) - _log_beta(a, b) + more_a * _digamma(a) + more_b * _digamma(b)
    shared = (more_a + more_b) * _trigamma(a + b)
    return (
        kl - (more_a + more_b) * _digamma(a + b),
        (more_a * _trigamma(a) - shared) * _sigmoid(first),
        (more_b * _trigamma(b) - shared) * _sigmoid(second),
    )


@kernel
def beta_entropy(first: float, second: float) -> Triple:
    """That of the uniform distribution, less the KL from it."""
    kl, by_first, by_second = beta_kl(first, second, 1.0, 1.0)
    return LOG_TWO - kl, -by_first, -by_second


@kernel
def _parameter(output: float) -> float:
    return 1.0 + max(output, 0.0) + math.log1p(math.exp(-abs(output)))


@kernel
def _sigmoid(output: float) -> float:
    return 1.0 / (1.0 + math.exp(-output))


@kernel
def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


@kernel
def _digamma(x: float) -> float:
    """By its recurrence up to 6, and its asymptotic series from there. So too the next."""
    total = 0.0
    while x < 6:
        total -= 1 / x
        x += 1
    s = 1 / (x * x)
    return total + math.log(x) - 0.5 / x - s * (1 / 12 - s * (1 / 120 - s / 252))


@kernel
def _trigamma(x: float) -> float:
    total = 0.0
    while x < 6:
        total += 1 / (x * x)
        x += 1
    s = 1 / (x * x)
    return total + (1 + 0.5 / x + s * (1 / 6 - s * (1 / 30 - s / 42))) / x
