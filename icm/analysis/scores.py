"""What one run scored, from the returns of its training episodes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icm.analysis.runs import Run

WINDOW = 100  # episodes
_FIRST_EPISODES = 10
_SHARE_OF_THE_WAY = 0.75


class Threshold(NamedTuple):
    value: float
    origin: str


def window_of(run: Run) -> int:
    """How many episodes are recent. `adapt` plays so few real ones that 100 would reach back to the untrained."""
    return min(max(len(run.episodes["return"]) // 4, 1), WINDOW) if run.settings.adapt.model else WINDOW


def recent_means(returns: np.ndarray, window: int = WINDOW) -> np.ndarray:
    """After each episode, the mean of the last `window`, or of all so far."""
    sums = np.cumsum(returns)
    sums[window:] -= sums[:-window].copy()
    return sums / np.minimum(np.arange(1, len(sums) + 1), window)


def learning_curve(run: Run, steps: np.ndarray, column: str = "return") -> np.ndarray:
    """The recent mean at each of `steps`; NaN before the first episode's end and after the run's."""
    ended = np.searchsorted(run.episodes["step"], steps, side="right")
    means = np.concatenate([[np.nan], recent_means(np.nan_to_num(run.episodes[column]), window_of(run))])
    return np.where(steps <= run.steps, means[ended], np.nan)


def first_return(run: Run) -> float:
    """What the untrained policy got: the mean of the first rollout's episodes, or of the first 10 if that is more."""
    early = int((run.episodes["step"] <= run.settings.steps_per_update).sum())
    return float(run.episodes["return"][: max(early, _FIRST_EPISODES)].mean())


def final_return(run: Run, step: float = math.inf) -> float:
    """The mean of the recent episodes up to `step`; NaN if there are none."""
    returns = run.episodes["return"][run.episodes["step"] <= step][-window_of(run) :]
    return math.fsum(returns) / len(returns) if len(returns) else math.nan  # an exact sum keeps ties tied


def average_return(run: Run, step: float = math.inf) -> float:
    """The return of the episode under way, averaged over the steps up to `step`. Learning sooner raises it."""
    within = run.episodes["step"] <= step
    returns, lengths = run.episodes["return"][within], run.episodes["length"][within]
    return float(returns[0] + np.average(returns - returns[0], weights=lengths)) if len(returns) else math.nan


def steps_to_reach(run: Run, threshold: float) -> float:
    """When the recent mean return first reached `threshold`; infinite if it never did."""
    means = recent_means(run.episodes["return"], window_of(run))
    reached = means >= threshold - 1e-9 * abs(threshold)  # running sums round
    reached[: min(window_of(run), len(means)) - 1] = False  # a lucky first episode solves nothing
    return float(run.episodes["step"][reached.argmax()]) if reached.any() else math.inf


def default_threshold(runs: Sequence[Run]) -> Threshold | None:
    """The task's own mark; else one within the range that the runs covered; None if none of them got anywhere."""
    marks = {run.settings.env.success_return for run in runs} - {None}
    if len(marks) == 1:
        return Threshold(marks.pop() or 0.0, "env.success_return")
    runs = [run for run in runs if len(run.episodes["return"])]
    start = float(np.median([first_return(run) for run in runs] or [0]))
    # Where the task says what success is, merely cutting its costs is not progress.
    hopeful = [run for run in runs if not run.reports_success or (run.episodes["success"][-WINDOW:] > 0).any()]
    best = max(map(final_return, hopeful), default=start)
    if best <= start or math.isclose(best, start):
        return None
    value = round(start + _SHARE_OF_THE_WAY * (best - start), 1 - math.floor(math.log10(best - start)))
    return Threshold(value, "about three quarters of the way from the first returns to the best seed's final return")
