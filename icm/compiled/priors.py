"""The loss of ppo/guidance.py, with its derivatives by the towers' outputs."""

import math
from typing import NamedTuple

from numpy import ndarray as Array

from icm.compiled.beta import beta_kl
from icm.compiled.jit import kernel


class Priors(NamedTuple):
    weight: float
    reasons: Array  # for each row of the rollout: its row in the tables, or -1
    guided: Array
    log_probabilities: Array
    pairs: Array


@kernel
def add_prior_slopes(
    outputs: Array, slopes: Array, gaussian: tuple[Array, Array, Array], edges: Array, rows: Array, priors: Priors
) -> float:
    """`outputs` holds log probabilities in place of logits. Returns the mean KL. With q for the prior:

    dKL/d(logit j) = p[j] * (log p[j] - log q[j] - KL)
    dKL/d(mean) = (mean - q's) / q's variance, and dKL/d(log std) = variance / q's - 1
    """
    segments, first_mean, count = len(edges) - 1, edges[len(edges) - 1], priors.pairs.shape[2]
    log_std, log_std_gradient, _ = gaussian
    total, share = 0.0, priors.weight / len(rows)
    for b in range(len(rows)):
        reason = priors.reasons[rows[b]]
        for column in range(segments + count if reason >= 0 else 0):
            if not priors.guided[reason, column]:
                continue
            i, kl = column - segments, 0.0
            if column < segments:
                log_p, log_q = outputs[b, edges[column] : edges[column + 1]], priors.log_probabilities[reason, column]
                for j in range(len(log_p)):
                    kl += math.exp(log_p[j]) * (log_p[j] - log_q[j])
                for j in range(len(log_p)):
                    slopes[b, edges[column] + j] += share * math.exp(log_p[j]) * (log_p[j] - log_q[j] - kl)
            elif len(log_std):
                precision, log_ratio = math.exp(-priors.pairs[1, reason, i]), log_std[i] - priors.pairs[1, reason, i]
                z = (outputs[b, first_mean + i] - priors.pairs[0, reason, i]) * precision
                kl = 0.5 * (math.expm1(2 * log_ratio) + z * z) - log_ratio
                slopes[b, first_mean + i] += share * z * precision
                log_std_gradient[i] += share * math.expm1(2 * log_ratio)
            else:
                first, second = first_mean + i, first_mean + count + i
                alpha, beta = float(priors.pairs[0, reason, i]), float(priors.pairs[1, reason, i])
                kl, by_first, by_second = beta_kl(outputs[b, first], outputs[b, second], alpha, beta)
                slopes[b, first] += share * by_first
                slopes[b, second] += share * by_second
            total += kl / len(rows)
    return total
