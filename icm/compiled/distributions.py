"""The action distribution of nets/distributions.py, one row at a time.

`edges` holds where each categorical segment starts among the logits, and where the last one ends.
"""

import math

from numpy import float32 as f32
from numpy import ndarray as Array

from icm.compiled.jit import kernel
from icm.nets.continuous import HALF_LOG_TWO_PI
from icm.nets.distributions import RULED_OUT


@kernel
def softmax_segments(outputs: Array, allowed: Array, edges: Array, probabilities: Array) -> None:
    """Turn the logits in `outputs` into log probabilities, in place, and fill `probabilities`."""
    for segment in range(len(edges) - 1):
        largest, total = f32(RULED_OUT), f32(0)
        for j in range(edges[segment], edges[segment + 1]):
            outputs[j] = outputs[j] if allowed[j] else f32(RULED_OUT)
            largest = outputs[j] if outputs[j] > largest else largest
        for j in range(edges[segment], edges[segment + 1]):
            probabilities[j] = math.exp(outputs[j] - largest)
            total += probabilities[j]
        log_total = f32(math.log(total))
        for j in range(edges[segment], edges[segment + 1]):
            outputs[j] = (outputs[j] - largest) - log_total
            probabilities[j] /= total


@kernel
def sample(outputs: Array, probabilities: Array, edges: Array, log_std: Array, noise: Array, action: Array) -> float:
    """Write the action that `noise` selects, after `softmax_segments`. Returns its log probability."""
    segments, log_prob = len(edges) - 1, 0.0
    for segment in range(segments):
        chosen, below = edges[segment], f32(0)
        for j in range(edges[segment], edges[segment + 1]):
            if probabilities[j] > 0 and below <= noise[segment]:
                chosen = j
            below += probabilities[j]
        action[segment] = chosen - edges[segment]
        log_prob += outputs[chosen]
    for i in range(len(log_std)):
        z = noise[segments + i]
        action[segments + i] = outputs[edges[segments] + i] + math.exp(log_std[i]) * z
        log_prob -= 0.5 * z * z + log_std[i] + HALF_LOG_TWO_PI
    return log_prob
