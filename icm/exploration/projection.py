"""A few learned numbers in place of a picture or of many amounts, whose cells would be too many to visit."""

import numpy as np

SIDE = 12  # of a pooled picture, at most
COMPONENTS, DIRECTIONS = 24, 5


def pooled(pictures: np.ndarray) -> np.ndarray:
    """[rows, channels, height, width] as [rows, values], by the means of blocks."""
    for axis in (2, 3):
        edges = np.linspace(0, pictures.shape[axis], min(SIDE, pictures.shape[axis]), endpoint=False).astype(int)
        pictures = np.add.reduceat(pictures, edges, axis, np.float32)
    return pictures.reshape(len(pictures), -1)


def slow_directions(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """[columns, directions]: those that change least in a step, for their variance (Wiskott and Sejnowski, 2002).

    Where the agent is changes slowly. Its gait, its flickering view and noise do not.
    """
    std = before.std(0, dtype=np.float64)
    if not std.any():
        return np.zeros((before.shape[1], 0))
    scale = 1 / np.maximum(std, 0.01 * np.median(std[std > 0]))
    _, sizes, components = np.linalg.svd((before - before.mean(0)) * scale, full_matrices=False)
    count = min(COMPONENTS, int((sizes > 1e-3 * sizes[0]).sum()))
    whitening = scale[:, None] * components[:count].T / sizes[:count]
    steps = (after - before) @ whitening
    return whitening @ np.linalg.eigh(steps.T @ steps)[1][:, :DIRECTIONS]
