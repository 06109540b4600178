"""Finding the agent on a map: the one square that holds some value, and moves as the actions say."""

import numpy as np

from icm.envs.spaces.readings import CentredMap
from icm.experience.recall import given_columns, grid_leaves, leaf_columns
from icm.experience.store import Experience

SHORTEST_SIDE, MOST_PLANES, MOST_ROWS = 5, 12, 2048
NEARLY_ALWAYS = 0.97
LEAST_STEERING = 0.1  # the share of the variance of its moves that the choice explains
FEWEST_LAYOUTS = 5  # of what else is on the map. On fewer, each place can as well be learned by itself


def centred_maps(experience: Experience) -> list[CentredMap]:
    rows, found = experience.draw_steps(MOST_ROWS, np.random.default_rng(0)), []
    if not (grids := grid_leaves(experience)) or not experience.spaces.actions.choices:
        return []
    sides = [given_columns(experience, rows + later) for later in (0, 1)]
    choices = np.unique(experience.steps.take("action", rows)[:, 0], return_inverse=True)[1]
    for leaf in grids:
        columns = leaf_columns(leaf, experience)
        orders = [columns[None]] if columns.ndim == 2 else [columns, columns.transpose(2, 0, 1)]
        tried = [_centred(order, sides, choices) for order in orders if min(order.shape[1:]) >= SHORTEST_SIDE]
        found += [one for _, one in sorted(filter(None, tried), key=lambda pair: -pair[0])[:1]]
    return found


def _centred(channels: np.ndarray, sides: list[np.ndarray], choices: np.ndarray) -> tuple[float, CentredMap] | None:
    """With how surely its marker is steered. A plane is a channel, and any of its values but the commonest."""
    planes = []
    for channel in channels:
        values, counts = np.unique(sides[0][:, channel], return_counts=True)
        planes += [(channel, float(value)) for value in np.delete(values, counts.argmax())]
    steering = [_steering([side[:, channel] == value for side in sides], choices) for channel, value in planes]
    if max(steering, default=0) < LEAST_STEERING:
        return None
    marker = planes.pop(int(np.argmax(steering)))
    if not 0 < len(planes) <= MOST_PLANES:
        return None
    columns, values = np.array([channel for channel, _ in planes]), np.array([value for _, value in planes], np.float32)
    is_elsewhere = ~(sides[0][:, marker[0]] == marker[1])[:, None]
    shown = ((sides[0][:, columns] == values[:, None, None]) & is_elsewhere).reshape(len(choices), len(planes), -1)
    varying = (shown.mean(0) > 0) & (shown.mean(0) < 0.5)
    return (max(steering), CentredMap(*marker, columns, values)) if varying.sum() >= FEWEST_LAYOUTS else None


def _steering(flags: list[np.ndarray], choices: np.ndarray) -> float:
    """For a plane before and after each step. 0 unless it marks one square, which moves to a neighbour."""
    if any((side.sum((1, 2)) == 1).mean() < NEARLY_ALWAYS for side in flags):
        return 0.0
    before, after = (np.stack([side.any(2).argmax(1), side.any(1).argmax(1)], 1) for side in flags)
    is_near = np.abs(after - before).max(1) <= 1
    if is_near.mean() < 0.9 or not (moves := np.abs(after - before) * is_near[:, None]).any():
        return 0.0
    moves = np.hstack([moves, (after - before) * is_near[:, None]])  # where the agent turns, only its speed is chosen
    means = np.array([moves[choices == choice].mean(0) for choice in range(choices.max() + 1)])
    return float(means[choices].var(0).sum() / moves.var(0).sum())
