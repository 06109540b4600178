"""Statistics for a handful of seeds (Agarwal et al., 2021), as pure functions. Seeds lie along the last axis."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 2000
FEWEST_SEEDS_FOR_INTERVAL = 3
_MOST_SEEDS_FOR_EXACT_TEST = 60
_VALUES_AT_ONCE = 2_000_000


class Estimate(NamedTuple):
    """A value and its 95% interval, which is NaN where the seeds are too few for one."""

    value: float
    low: float
    high: float


def iqm(scores: np.ndarray) -> np.ndarray:
    """The interquartile mean: the mean without the lowest and the highest quarter, each rounded down."""
    count = scores.shape[-1]
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(-1)


def probability_of_improvement(scores: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """The chance that a seed from `scores` beats one from `baseline`. A tie counts half."""
    count = scores.shape[-1]
    ranks = stats.rankdata(np.concatenate([scores, baseline], axis=-1), axis=-1)
    return (ranks[..., :count].mean(-1) - (count + 1) / 2) / baseline.shape[-1]


def bootstrap_interval(statistic: Callable[..., np.ndarray], *samples: np.ndarray) -> np.ndarray:
    """The 95% percentile interval, [2, ...], with each sample's seeds drawn apart. The same data gives the same."""
    if min(sample.shape[-1] for sample in samples) < FEWEST_SEEDS_FOR_INTERVAL:
        return np.full((2, *samples[0].shape[:-1]), np.nan)
    rng = np.random.default_rng(0)
    draws = [rng.integers(sample.shape[-1], size=(RESAMPLES, sample.shape[-1])) for sample in samples]
    batch = max(1, _VALUES_AT_ONCE // sum(sample.size for sample in samples))
    values = [
        statistic(*(sample[..., draw[start : start + batch]] for sample, draw in zip(samples, draws, strict=True)))
        for start in range(0, RESAMPLES, batch)
    ]
    return np.percentile(np.concatenate(values, axis=-1), [2.5, 97.5], axis=-1)


def estimate(statistic: Callable[..., np.ndarray], *samples: np.ndarray) -> Estimate:
    return Estimate(float(statistic(*samples)), *bootstrap_interval(statistic, *samples).tolist())


def rank_test(scores: np.ndarray, baseline: np.ndarray) -> float:
    """The two-sided p-value of the Mann-Whitney test, exact even with ties.

    Ties are the rule when seeds either solve a task or do not. SciPy's exact method ignores them, and its
    approximation calls three wins out of three significant.
    """
    both = np.concatenate([scores, baseline])
    if np.ptp(both) == 0:
        return 1.0
    if len(both) > _MOST_SEEDS_FOR_EXACT_TEST:
        return float(stats.mannwhitneyu(scores, baseline, method="asymptotic").pvalue)
    ranks = (2 * stats.rankdata(both)).astype(int)  # doubled, since tied ranks are halves
    ways = np.zeros((len(scores) + 1, ranks.sum() + 1))  # to pick so many seeds, with this sum of ranks
    ways[0, 0] = 1
    for rank in ranks:
        ways[1:, rank:] += ways[:-1, :-rank].copy()
    chances, observed = ways[-1] / ways[-1].sum(), ranks[: len(scores)].sum()
    return min(1.0, 2 * float(min(chances[: observed + 1].sum(), chances[observed:].sum())))


def smallest_p_value(seeds: int, baseline_seeds: int) -> float:
    """What `rank_test` gives when every seed of one side beats every seed of the other."""
    return 2 / math.comb(seeds + baseline_seeds, seeds)


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's correction, so that asking many questions does not make a false answer likelier."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return corrected.clip(max=1)
