"""A run's progress in one line, for a terminal or a notebook."""

import datetime
import math
import time

from icm.learners.judge import Verdict
from icm.rollout.updates import Update
from icm.runs.learner import Learner

BREAKS_LOOPS = " It breaks loops, so call agent.reset() as each episode starts."


class Status:
    def __init__(self, learner: Learner) -> None:
        self._learner, self._limit = learner, learner.settings.stop.seconds
        self._first_step, self._began = learner.progress.step, time.perf_counter()
        self._evaluated: dict[str, float] = {}  # the metrics of the last update that had an evaluation
        self._shown = -math.inf
        self.last: Update | None = None

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    def is_due(self, update: Update, interval: float) -> bool:
        """Takes every update. True for the last, and otherwise at most once in `interval` seconds."""
        self.last = update
        if "eval/mean_return" in update.metrics:
            self._evaluated = update.metrics
        if self.seconds - self._shown < interval and update.step < update.total_steps:
            return False
        self._shown = self.seconds
        return True

    def share(self, update: Update) -> float:
        return min(max(update.step / update.total_steps, self.seconds / (self._limit or math.inf)), 1.0)

    def line(self, update: Update) -> str:
        speed = (update.step - self._first_step) / self.seconds
        seconds_left = min((update.total_steps - update.step) / speed, (self._limit or math.inf) - self.seconds)
        left = datetime.timedelta(seconds=round(max(seconds_left, 0)))
        if "adapt/real_steps" in update.metrics:
            kind, real = "model steps", _count(update.metrics["adapt/real_steps"])
            figures = f"{real} real steps  real return {_return_text(self._evaluated.get('eval/mean_return'))}  "
        else:
            kind = "steps"
            figures = f"return {_return_text(update.mean_return)}  {_search_text(update)}"
        steps = _count(update.step) if self._limit else f"{_count(update.step)}/{_count(update.total_steps)}"
        return f"{steps} {kind}  {_count(speed)}/s  {figures}{left} left"

    def result(self, last: Update) -> str:
        took, trials = f"{self.seconds:.1f} s", self._learner.trials
        if "adapt/real_steps" not in last.metrics:
            mean = last.mean_return
            result = "No episode ended." if mean is None else f"Mean return of recent episodes: {_return_text(mean)}."
            if last.success_rate is not None:
                result += f" Success rate: {last.success_rate:.0%}."
            if (team := self._learner.team) and (verdict := team.judge.verdict):
                result += f" {_agent_text(verdict)}{BREAKS_LOOPS * verdict.breaks_loops}"
            if trials and trials.solved:
                rate = last.metrics["stop/deterministic_success"]
                result += f" Solved: the deterministic policy succeeded {rate:.0%} of the time."
            return f"Trained to step {last.step:,} in {took}. {result}"
        success = self._evaluated.get("eval/success_rate")
        return (
            f"Trained on {last.step:,} model steps and {last.metrics['adapt/real_steps']:,} real steps in {took}. "
            f"In the real environment: mean return {_return_text(self._evaluated.get('eval/mean_return'))}"
            + ("." if success is None else f", success rate {success:.0%}.")
        )


def _count(steps: float) -> str:
    return f"{steps / 1e6:.2f}M" if steps >= 1e6 else f"{steps / 1e3:.0f}k" if steps >= 1e4 else f"{steps:.0f}"


def _return_text(value: float | None) -> str:
    if value is None:
        return "-"
    if 0 < abs(value) < 0.01:
        return f"{value:.2g}"
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:.3f}"


def _agent_text(verdict: Verdict) -> str:
    success = "" if verdict.success_rate is None else f" and {verdict.success_rate:.0%} success"
    return (
        f"The agent is the {verdict.source} policy of step {verdict.step:,}, with a return of "
        f"{_return_text(verdict.mean_return)}{success} in its last {verdict.episodes} "
        f"{'trial(s)' if verdict.was_tried else 'training episode(s), whose actions were sampled'}."
    )


def _search_text(update: Update) -> str:
    """Under the default method, how the search is going. Otherwise, the size of the bonus."""
    cells, first = (update.metrics.get(f"exploration/{name}") for name in ("cells", "first_success"))
    bonus = None if "exploration/policy_share" in update.metrics else update.metrics.get("curiosity/bonus_abs_mean")
    parts = [] if update.success_rate is None else [f"success {update.success_rate:.0%}"]
    if "judge/return" in update.metrics:
        parts.append(f"agent {_return_text(update.metrics['judge/return'])}")
    if first:
        parts.append(f"first success at {_count(first)}")
    if cells:
        parts.append(f"{_count(cells)} cells")
    if bonus is not None:
        parts.append(f"bonus {bonus:.4f}")
    return "".join(f"{part}  " for part in parts)
