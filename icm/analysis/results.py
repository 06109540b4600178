"""Each group's figures on one task, and how it stands against the baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from icm.analysis.grouping import Group
from icm.analysis.scores import Threshold, average_return, final_return, steps_to_reach
from icm.analysis.statistics import Estimate, estimate, iqm, probability_of_improvement, rank_test


@dataclass(frozen=True)
class Contest:
    """One measure of a group against the baseline's, at a step that both reached."""

    scores: np.ndarray
    baseline_scores: np.ndarray
    improvement: Estimate
    p_value: float


@dataclass(frozen=True, eq=False)
class Result:
    group: Group
    final: Estimate | None  # None if no episode has ended
    average: Estimate | None
    steps_to_threshold: np.ndarray  # of every run, infinite where unsolved; empty without a threshold
    final_contest: Contest | None  # None for the baseline, and where either side has no score
    average_contest: Contest | None

    @property
    def solved(self) -> int:
        return int(np.isfinite(self.steps_to_threshold).sum())

    @property
    def median_steps(self) -> float:
        """Unsolved seeds count as infinitely slow, so that leaving them out cannot flatter a group."""
        return float(np.median(self.steps_to_threshold))

    @property
    def merit(self) -> float:
        """For ordering groups. It weighs how soon they learned as well as how well."""
        return self.final.value + self.average.value if self.final and self.average else -math.inf


def measure(groups: Sequence[Group], threshold: Threshold | None) -> list[Result]:
    """The first group is the baseline."""
    results, baseline = [], groups[0]
    for group in groups:
        estimates, contests = [], []
        shared_step = min(group.steps, baseline.steps)
        for score in (final_return, average_return):
            scores = group.scores(score, group.steps)
            estimates.append(estimate(iqm, scores) if len(scores) else None)
            sides = group.scores(score, shared_step), baseline.scores(score, shared_step)
            contests.append(None if group is baseline else _contest(*sides))
        steps = np.array([steps_to_reach(run, threshold.value) for run in group.runs] if threshold else [])
        results.append(Result(group, estimates[0], estimates[1], steps, contests[0], contests[1]))
    return results


def _contest(scores: np.ndarray, baseline: np.ndarray) -> Contest | None:
    if not (len(scores) and len(baseline)):
        return None
    return Contest(
        scores, baseline, estimate(probability_of_improvement, scores, baseline), rank_test(scores, baseline)
    )
