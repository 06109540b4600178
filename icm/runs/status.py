"""A run's progress in one line, for a terminal or a notebook."""

import datetime
import math
import time
from collections import deque

from icm.rollout.updates import Update
from icm.runs.learner import Learner

RECENT_SECONDS = 10.0  # the speed is of these, so that compiling and start-up soon drop out of it


class Status:
    def __init__(self, learner: Learner) -> None:
        self._learner, self._limit = learner, learner.settings.stop.seconds
        self._began = time.perf_counter()
        self._recent = deque([(0.0, learner.progress.step)])  # the seconds and the step, after each recent update
        self._evaluated: dict[str, float] = {}  # the metrics of the last update that had an evaluation
        self._shown = -math.inf
        self.last: Update | None = None

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    def is_due(self, update: Update, interval: float) -> bool:
        """Takes every update. True for the last, and otherwise at most once in `interval` seconds."""
        self.last = update
        now = self.seconds
        while len(self._recent) > 1 and now - self._recent[1][0] > RECENT_SECONDS:
            self._recent.popleft()
        self._recent.append((now, update.step))
        if "eval/mean_return" in update.metrics:
            self._evaluated = update.metrics
        if self.seconds - self._shown < interval and update.step < update.total_steps:
            return False
        self._shown = self.seconds
        return True

    def share(self, update: Update) -> float:
        return min(max(update.step / update.total_steps, self.seconds / (self._limit or math.inf)), 1.0)

    def line(self, update: Update) -> str:
        since, step_then = self._recent[0]
        speed = (update.step - step_then) / (self.seconds - since)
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
            result = f"Trained to step {last.step:,} in {took}."
            if reason := self._learner.stopped_because:
                result += f" It stopped by itself: {reason}."
            if trials and trials.solved:
                rate = last.metrics["stop/deterministic_success"]
                result += f" Solved: the deterministic policy succeeded {rate:.0%} of the time."
            return result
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


def _search_text(update: Update) -> str:
    """Under the default method, how the search is going. Otherwise, the size of the bonus."""
    cells, first = (update.metrics.get(f"exploration/{name}") for name in ("cells", "first_success"))
    bonus = None if "exploration/policy_share" in update.metrics else update.metrics.get("curiosity/bonus_abs_mean")
    parts = [] if update.success_rate is None else [f"success {update.success_rate:.0%}"]
    if "judge/return" in update.metrics:
        rate = update.metrics.get("judge/success_rate")
        parts.append(
            f"best agent {_return_text(update.metrics['judge/return'])}{'' if rate is None else f' ({rate:.0%})'}"
        )
    if first and not update.metrics.get("judge/success_rate"):
        parts.append(f"first success at {_count(first)}")
    if cells:
        parts.append(f"{_count(cells)} cells")
    if bonus is not None:
        parts.append(f"bonus {bonus:.4f}")
    return "".join(f"{part}  " for part in parts)
