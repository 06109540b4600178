"""The simplest guesses of a column, against which a cue or a model is measured."""

import numpy as np


def commonest(values: np.ndarray) -> float:
    kinds, counts = np.unique(values, return_counts=True)
    return float(kinds[counts.argmax()])


def ridge_fit(inputs: np.ndarray, targets: np.ndarray, penalty: float) -> np.ndarray:
    """What ridge regression with no intercept makes of each target."""
    return inputs @ np.linalg.solve(inputs.T @ inputs + penalty * np.eye(inputs.shape[1]), inputs.T @ targets)
