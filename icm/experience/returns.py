"""n-step returns of stored steps."""

from typing import NamedTuple

import numpy as np

from icm.experience.store import STEP, TERMINAL, Experience


class NStepReturns(NamedTuple):
    """The target of each of `rows` is returns + discounts * V(the observation of `later`)."""

    rows: np.ndarray
    later: np.ndarray
    returns: np.ndarray
    discounts: np.ndarray


def n_step_returns(experience: Experience, rows: np.ndarray, column: str, gamma: float, n: int) -> NStepReturns:
    """Sums `column` over n steps, or over fewer where a trace ends. Nothing follows a terminal observation."""
    steps, later = experience.steps, rows.copy()
    returns, discounts = np.zeros(len(rows)), np.ones(len(rows))
    for _ in range(n):
        goes_on = steps.take("kind", later) == STEP
        returns += discounts * steps.take(column, later)  # 0 in a row that is no step
        discounts[goes_on] *= gamma
        later += goes_on
    discounts[steps.take("kind", later) == TERMINAL] = 0
    return NStepReturns(rows, later, returns, discounts)
