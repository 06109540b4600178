"""From stored episodes to the rows that are cloned."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from icm.experience.store import Experience, StoredEpisode
from icm.exploration.cells import Cells
from icm.nets.policy import Policy

Steps = dict[str, Any]  # tensors by the storage's names
MOST_WITH_MEMORY = 8  # episodes, since the memory must be run along each of them anew


def direct_rows(episode: StoredEpisode, experience: Experience, cells: Cells) -> np.ndarray:
    """Less the steps from which it came back, unpaid, to the very same observation, or to a cell that it had left."""
    seen, paid = cells.rows(experience.observations(episode.rows)), experience.steps.take("reward", episode.rows) > 0
    steps = without_loops(cells.states(seen), paid)
    if cells.projects_pictures:  # unlike views share such a cell, so a cut would leave a gap in the route
        return episode.rows[steps]
    keys = cells.keys(seen[steps])
    arrives = np.append(True, keys[1:] != keys[:-1])
    stays = without_loops(keys[arrives], np.logical_or.reduceat(paid[steps], np.flatnonzero(arrives)))
    return episode.rows[steps[np.isin(arrives.cumsum() - 1, stays)]]


def without_loops(states: np.ndarray, paid: np.ndarray) -> np.ndarray:
    """The steps that are left on skipping from each state to its last occurrence, unless one between was paid."""
    stages = list(zip(states.tolist(), np.cumsum(np.append(0, paid[:-1])).tolist(), strict=True))
    last = {stage: step for step, stage in enumerate(stages)}
    steps = [last[stages[0]]]
    while steps[-1] + 1 < len(stages):
        steps.append(last[stages[steps[-1] + 1]])
    return np.array(steps)


def stored_steps(experience: Experience, rows: np.ndarray) -> Steps:
    """As a policy with no memory reads them."""
    return {
        "obs": {name: torch.from_numpy(part) for name, part in experience.observations(rows).items()},
        "allowed": torch.from_numpy(experience.seen.take("allowed", rows)),
        "action": torch.from_numpy(experience.steps.take("action", rows)),
        "memory": torch.zeros(len(rows), 0),
    }


def memory_at(rows: np.ndarray, episodes: Sequence[np.ndarray], experience: Experience, policy: Policy) -> torch.Tensor:
    """The recurrent state that the policy would have at those rows of whole episodes, had it taken their steps."""
    every_row = np.concatenate(episodes)
    states = [
        policy.states_along(experience.observations(episode), experience.steps.take("action", episode))[:-1]
        for episode in episodes
    ]
    order = every_row.argsort()
    return torch.cat(states).cpu()[order[np.searchsorted(every_row, rows, sorter=order)]]


def shuffle_noise(steps: Steps, noise: dict[str, np.ndarray], rng: np.random.Generator) -> None:
    """In half of the rows, or the policy would tell a few routes' steps apart by their noise.

    A cue looks like noise too. The other half keeps it, and there it is the only thing that explains the actions.
    """
    for name, mask in noise.items():
        half = steps["obs"][name].numpy()[::2]
        half[:, mask] = rng.permutation(half[:, mask])
