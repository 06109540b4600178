"""A few learned numbers in place of a picture or of many amounts, whose cells would be too many to visit."""

import numpy as np

SIDE = 12  # of a pooled picture, at most
COMPONENTS, DIRECTIONS = 24, 5
RIDGE = 0.1  # of the fit to features, on standardised columns
FEWEST_PICTURES = 32  # to tell noise by


def pooled(pictures: np.ndarray) -> np.ndarray:
    """[rows, channels, height, width] as [rows, values], by the means of blocks."""
    for axis in (2, 3):
        pictures = np.add.reduceat(pictures, _edges(pictures.shape[axis])[:-1], axis, np.float32)
    return pictures.reshape(len(pictures), -1)


def block_numbers(channels: int, height: int, width: int) -> np.ndarray:
    """For each pixel, its place among the `pooled` values."""
    down, across = (np.diff(_edges(side)) for side in (height, width))
    numbers = np.arange(channels * len(down) * len(across)).reshape(channels, len(down), len(across))
    return numbers.repeat(down, 1).repeat(across, 2)


def _edges(side: int) -> np.ndarray:
    return np.append(np.linspace(0, side, min(SIDE, side), endpoint=False).astype(int), side)


def slow_directions(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """[columns, directions]: those that change least in a step, for their variance (Wiskott and Sejnowski, 2002).

    Where the agent is changes slowly. Its gait, its flickering view and noise do not.
    """
    std = before.std(0, dtype=np.float64)
    if not std.any():
        return np.zeros((before.shape[1], 0))
    scale = _inverse(std)
    _, sizes, components = np.linalg.svd((before - before.mean(0)) * scale, full_matrices=False)
    count = min(COMPONENTS, int((sizes > 1e-3 * sizes[0]).sum()))
    whitening = scale[:, None] * components[:count].T / sizes[:count]
    steps = (after - before) @ whitening
    return whitening @ np.linalg.eigh(steps.T @ steps)[1][:, :DIRECTIONS]


def controlled_directions(before: np.ndarray, after: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The slow directions among those that best give the ICM's `features` of `before`.

    Those leave out what the agent cannot affect, however slowly it drifts. The fit is linear, so that neither walks
    nor the archive's old rows need a network.
    """
    std = before.std(0, dtype=np.float64)
    if not std.any():
        return np.zeros((before.shape[1], 0))
    scaled = (before - before.mean(0)) * _inverse(std)
    covariance = scaled.T @ scaled + RIDGE * len(scaled) * np.eye(len(std))
    fit = _inverse(std)[:, None] * np.linalg.solve(covariance, scaled.T @ features)
    _, sizes, components = np.linalg.svd((before - before.mean(0)) @ fit, full_matrices=False)
    strongest = fit @ components[: min(2 * DIRECTIONS, int((sizes > 0.1 * sizes[0]).sum()))].T
    return strongest @ slow_directions(before @ strongest, after @ strongest)


def noisy_pixels(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """[channels, height, width]: white noise, which is as far from its past and its neighbour as from any moment.

    So is a pixel that a small sprite passes over, but that one seldom changes.
    """
    if len(before) < FEWEST_PICTURES:
        return np.zeros(before.shape[1:], bool)
    now = after.astype(np.float32)
    others = before, np.roll(after, 1, 3), np.random.default_rng(0).permutation(before)
    step, beside, jump = (np.abs(now - other).mean(0) for other in others)
    return (np.minimum(step, beside) > 0.65 * jump) & ((before != after).mean(0) > 0.75)


def _inverse(std: np.ndarray) -> np.ndarray:
    return 1 / np.maximum(std, 0.01 * np.median(std[std > 0]))
