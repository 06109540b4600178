"""Returns and advantages, as pure functions. Time is the first axis of every tensor.

Step t leads to slot t + 1. `continues[t]` is 0 where the episode ended at step t, and `bootstrap[t]` is the
value of the true final observation where it was only cut off, and 0 everywhere else. `gamma` may be
a tensor with a discount for each reward stream.
"""

import torch
from torch import Tensor


def discounted_sums(terms: Tensor, discounts: Tensor) -> Tensor:
    """Solve x[t] = terms[t] + discounts[t] * x[t + 1], with x = 0 past the end.

    Each pass doubles the number of steps that x[t] has summed, so T steps take log2(T) tensor operations
    rather than a Python loop over T.
    """
    sums = terms.to(torch.float64, copy=True)
    discounts = discounts.expand_as(terms).to(torch.float64, copy=True)
    reach = 1
    while reach < len(sums):
        sums[:-reach] += discounts[:-reach] * sums[reach:]
        discounts[:-reach] = discounts[:-reach] * discounts[reach:]
        reach *= 2
    return sums.to(terms.dtype)


def gae_returns(
    rewards: Tensor, values: Tensor, continues: Tensor, bootstrap: Tensor, gamma: float | Tensor, tau: float
) -> Tensor:
    """Generalised advantage estimation (Schulman et al., 2016). `values` has T + 1 slots.

    delta[t] = r[t] + gamma * (m[t] * V[t + 1] + bootstrap[t]) - V[t]
    A[t] = delta[t] + gamma * tau * m[t] * A[t + 1]
    return[t] = A[t] + V[t]
    """
    deltas = rewards + gamma * (continues * values[1:] + bootstrap) - values[:-1]
    return discounted_sums(deltas, gamma * tau * continues) + values[:-1]


def n_step_returns(
    rewards: Tensor, last_value: Tensor, continues: Tensor, bootstrap: Tensor, gamma: float | Tensor
) -> Tensor:
    """R[t] = r[t] + gamma * (m[t] * R[t + 1] + bootstrap[t]), starting from R[T] = last_value."""
    terms = rewards + gamma * bootstrap
    terms[-1] += gamma * continues[-1] * last_value
    return discounted_sums(terms, gamma * continues)
