"""Finding that levels are seen only in part: a choice at one observation leads on alike within an episode, but not
from one episode to the next. Mere chance would differ as much within one.
"""

import numpy as np

from icm.envs.footprints import MOST_ACTIONS
from icm.envs.spaces.tries import Tries
from icm.experience.recall import Past, given_columns, leaf_columns
from icm.experience.store import Experience

EXACT_SUM = 2**24  # in float32
FEWEST_SURPRISES, LEAST_SHARE, RATIO = 20, 0.2, 5.0  # across episodes: a count, a share, and that to the share within


def tries_worth_keeping(experience: Experience, past: Past, counts: np.ndarray) -> Tries | None:
    """`counts` marks the columns that tell one observation from another."""
    layout = experience.spaces.actions
    if not (len(layout.choices) == layout.size == 1 and layout.num_choices <= MOST_ACTIONS):
        return None
    before, after = past.table[:, :-1], given_columns(experience, past.rows + 1)
    salts = np.random.default_rng(0).integers(1, 2**62, len(counts)) * (counts & ~_orders(experience, before, after))
    here, there = (np.einsum("ij,j->i", side, salts, dtype=np.int64, casting="unsafe") for side in (before, after))
    steps = here + experience.steps.take("action", past.rows)[:, 0].astype(np.int64)
    order = steps.argsort(kind="stable")  # so that each follows the last one like it
    is_unlike, differs, is_across = (np.diff(part[order]) != 0 for part in (steps, there, past.starts))
    within, across = (differs[~is_unlike & side] for side in (~is_across, is_across))
    if across.sum() < FEWEST_SURPRISES or not len(within) or across.mean() < max(LEAST_SHARE, RATIO * within.mean()):
        return None
    largest = max(2 * int(np.abs(before[:, counts]).max(0, initial=0).sum()), 1)
    weights = (np.random.default_rng(0).integers(1, max(EXACT_SUM // largest, 2), len(counts)) * counts).astype("f")
    return Tries(weights, np.arange(1, layout.num_choices + 1, dtype=np.float32))


def _orders(experience: Experience, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The columns of texts that last for a whole episode. With many orders, no two episodes would look alike."""
    is_text = np.zeros(before.shape[1], bool)
    for leaf in experience.spaces.observations.leaves:
        is_text[leaf_columns(leaf, experience)] = leaf.kind == "words"
    return is_text & (before == after).all(0)
