"""Where a rollout went, reduced to a row for each cell, so that rare visits survive and the file stays small."""

import numpy as np

COLUMNS = ("step", "x", "y", "visits", "novelty")
CELLS_PER_SIDE = 24
WIDEST_EXACT_GRID = 128


def visit_rows(step: int, by_env: list[np.ndarray], novelty: np.ndarray | None) -> list[tuple]:
    """Each of `by_env` is [steps, 2], and `novelty` [rows]. A cell's x and y are the mean of its visits."""
    positions = np.stack(by_env, axis=1).reshape(-1, 2)
    known = np.isfinite(positions).all(1)
    if not known.any():
        return []
    positions = positions[known]
    low, span = positions.min(0), np.ptp(positions, axis=0)
    on_grid = (positions == positions.round()).all(0) & (span < WIDEST_EXACT_GRID)
    cells = ((positions - low) / np.where(on_grid | (span == 0), 1, span / (CELLS_PER_SIDE - 1))).round().astype(int)
    _, cell, visits = np.unique(cells @ (WIDEST_EXACT_GRID, 1), return_inverse=True, return_counts=True)

    def means(values: np.ndarray) -> list[float]:
        return (np.bincount(cell, values) / visits).tolist()

    curious = [None] * len(visits) if novelty is None else means(novelty[known])
    columns = zip(means(positions[:, 0]), means(positions[:, 1]), visits.tolist(), curious, strict=True)
    return [(step, *row) for row in columns]
