"""The steps of learners/cloning.py, all in one call: PPO's loop, with another loss."""

import math
from typing import Any

import numpy as np
from numpy import ndarray as Array

from icm.compiled.binding import workspace_for
from icm.compiled.jit import announcing_compilation
from icm.compiled.losses import Coefficients, Rows
from icm.compiled.policy import betas_of, grid_of, network_of, read_rows, recurrence_of
from icm.compiled.update import LIKELIHOOD, TOTALS, run_epoch
from icm.nets.adam import FlatAdam
from icm.nets.policy import Policy


def clone(
    policy: Policy, optimizer: FlatAdam, steps: dict[str, Any], order: Array, size: int, rate: float, max_norm: float
) -> float:
    network, totals = network_of(policy, optimizer), np.zeros(TOTALS)
    space = workspace_for([network.actor], size, len(policy.encoder.code_counts))
    inputs, sequences = read_rows(policy, steps["obs"], steps["memory"])
    allowed, actions = (np.ascontiguousarray(steps[name].numpy()) for name in ("allowed", "action"))
    rows = Rows(inputs, allowed, actions, *[np.zeros((0, 1), np.float32)] * 4)
    bounds, coefficients = (
        np.append(np.arange(0, len(order), size), len(order)),
        Coefficients(rate, 0.0, math.inf, 0.0, 0.0, max_norm),
    )
    memory, grid = sequences and (recurrence_of(policy, size), sequences), grid_of(policy, size)
    options = betas_of(policy), memory, grid and (grid, steps["obs"]["codes"].contiguous().numpy())
    with announcing_compilation():
        optimizer.steps = run_epoch(
            network, space, rows, order, bounds, optimizer.steps, coefficients, totals, *options, None, True
        )
    return -float(totals[LIKELIHOOD]) / len(order)
