"""What a run came to: its agent beside random play, whether it was still gaining, and how its episodes end."""

from typing import NamedTuple

import numpy as np

from icm.analysis.runs import Run
from icm.analysis.scores import WINDOW, window_of
from icm.config.constants import CONSTANTS

LATE = 0.7  # of the run's steps, after which a gain counts as recent
LEAST_GAIN = 0.1  # of the way from random play to the agent
FEWEST_EPISODES = 4


class Score(NamedTuple):
    mean_return: float
    success_rate: float | None
    episodes: int


def score_of(run: Run, episodes: np.ndarray | slice) -> Score | None:
    returns, successes = run.episodes["return"][episodes], run.episodes["success"][episodes]
    if not len(returns):
        return None
    return Score(float(returns.mean()), float((successes > 0).mean()) if run.reports_success else None, len(returns))


def first_score(run: Run) -> Score | None:
    """Of the first rollout, or of the first episodes if none ended in it. An untrained policy plays at random."""
    steps = run.episodes["step"]
    first_update = run.progress["step"][0] if len(run.progress["step"]) else 0
    return score_of(run, steps <= max(first_update, steps[0])) if len(steps) else None


def agent_score(run: Run) -> Score | None:
    """By the judge's last match, or else by the recent episodes of training."""
    if isinstance(verdict := run.summary.get("agent"), dict):
        return Score(verdict["mean_return"], verdict["success_rate"], verdict["episodes"])
    # Under `adapt`, the last of those may be from long before the policy stopped learning.
    if run.settings.adapt.model and len(returns := run.logged("eval/mean_return")):
        settings, rates = run.settings, run.logged("eval/success_rate")
        episodes = len(settings.evaluation.starts or settings.env.starts) or settings.evaluation.episodes
        return Score(float(returns[-1]), float(rates[-1]) if len(rates) else None, episodes)
    late = max(int((run.episodes["step"] > LATE * run.steps).sum()), 1)
    return score_of(run, slice(-min(late, window_of(run)), None))


def is_solved(run: Run) -> bool:
    agent = agent_score(run)
    return bool(run.summary.get("solved") or (agent and (agent.success_rate or 0) >= CONSTANTS.solved))


def is_rising(run: Run) -> bool:
    """By the judge's matches where there are enough, since the episodes of training mix several policies."""
    first, agent = first_score(run), agent_score(run)
    if not (first and agent):
        return False
    least = LEAST_GAIN * abs(agent.mean_return - first.mean_return)
    judged = run.progress["judge/return"]
    earlier = judged[np.isfinite(judged) & (run.progress["step"] <= LATE * run.steps)]
    share = run.episodes["step"] / run.steps
    before, now = (share > 2 * LATE - 1) & (share <= LATE), share > LATE
    # An early match has few rounds, so it may lie far below what the start or the training episodes then earned.
    reached = max(first.mean_return, (score_of(run, before) or first).mean_return, earlier.max(initial=-np.inf))
    if len(earlier) and agent.mean_return - reached > least:
        return True
    if len(earlier) and not run.reports_success and agent.episodes >= FEWEST_EPISODES:
        return False
    columns = [(run.episodes["return"], least), ((run.episodes["success"] > 0).astype(float), LEAST_GAIN / 2)]
    return any(_surely_gains(values[before], values[now], gain) for values, gain in columns)


def _surely_gains(before: np.ndarray, now: np.ndarray, least: float) -> bool:
    if min(len(before), len(now)) < FEWEST_EPISODES:
        return False
    error = np.sqrt(before.var() / len(before) + now.var() / len(now))
    return bool(now.mean() - before.mean() > max(2 * error, least))


def ending_tags(run: Run) -> list[str]:
    """The task's own reasons, if it gives any."""
    own, usual = ([tag for tag in run.progress if tag.startswith(kind)] for kind in ("end_reason/", "ending/"))
    return own or usual


def recent_share(run: Run, tag: str) -> float:
    """Of about the last 100 episodes, those that ended so."""
    ended = np.diff(np.searchsorted(run.episodes["step"], run.progress["step"], side="right"), prepend=0)
    weights = ended * (ended[::-1].cumsum()[::-1] - ended < min(WINDOW, (1 - LATE) * ended.sum()))
    return (
        float(np.average(np.nan_to_num(run.progress[tag]), weights=weights))
        if tag in run.progress and weights.any()
        else 0.0
    )
