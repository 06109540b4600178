"""What a training run shows: a live bar on a terminal, plain lines elsewhere, and where to go next."""

import datetime
import math
import shlex
import sys
import time
from collections.abc import Callable
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column

from icm.agents.agent import Agent
from icm.analysis.diagnoses import diagnose
from icm.analysis.runs import read_runs
from icm.cli.reporting import command_line, installed_program, say
from icm.config.adapt import AdaptSettings
from icm.rollout.updates import Update
from icm.runs.learner import Learner
from icm.runs.lifecycle import Callback, OnStart

SECONDS_BETWEEN_LINES = 5.0


def _count(steps: float) -> str:
    return f"{steps / 1e6:.2f}M" if steps >= 1e6 else f"{steps / 1e3:.0f}k" if steps >= 1e4 else f"{steps:.0f}"


def _return_text(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}" if abs(value) >= 10 else f"{value:.3f}"


def _search_text(update: Update) -> str:
    """On a sparse task, how the search is going. Otherwise, the size of the bonus."""
    cells, first = (update.metrics.get(f"exploration/{name}") for name in ("cells", "first_success"))
    bonus = None if "exploration/recent_success" in update.metrics else update.metrics.get("curiosity/bonus_abs_mean")
    parts = [] if update.success_rate is None else [f"success {update.success_rate:.0%}"]
    if first:
        parts.append(f"first success at {_count(first)}")
    if cells:
        parts.append(f"{_count(cells)} cells")
    if bonus is not None:
        parts.append(f"bonus {bonus:.4f}")
    return "".join(f"{part}  " for part in parts)


def _model_text(adapt: AdaptSettings) -> str:
    if adapt.learned:
        return "a learned model" + (" (correction: penalty)" if "penalty" in adapt.corrections else "")
    return f"the model {adapt.model} (correction: {' and '.join(adapt.corrections) or 'none'})"


class Display:
    def __init__(self) -> None:
        self.folder: Path | None = None
        self.last: Update | None = None
        self._learner: Learner | None = None
        self._seconds: float | None = None  # that the run may take
        self._bar: Progress | None = None
        self._evaluated: dict[str, float] = {}  # the metrics of the last update that had an evaluation
        self._first_step, self._began, self._last_line = 0, 0.0, 0.0

    def start(self, folder: Path, learner: Learner) -> None:
        settings = learner.settings
        self.folder, self._first_step, self._began = folder, learner.progress.step, time.perf_counter()
        self._learner, self._seconds = learner, settings.stop.seconds
        if learner.progress.finished:
            say(f"The run has already finished, at step {learner.progress.step:,}. A larger --steps extends it.")
            return
        method = "plain PPO" if learner.curiosity is None else f"curiosity ({settings.curiosity.kind})"
        resumed = f", from step {learner.progress.step:,}" if learner.progress.step else ""
        task = (
            f"for {settings.env.id} inside {_model_text(settings.adapt)}," if settings.adapt.model else settings.env.id
        )
        say(f"Training {task} with {method} on the {learner.ppo.engine.name} engine{resumed}, in {folder}")
        if sys.stderr.isatty():
            text = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True))
            self._bar = Progress(BarColumn(None), text, console=Console(stderr=True), auto_refresh=False)
            self._bar.add_task(
                "collecting the first rollout", total=settings.total_steps, completed=learner.progress.step
            )
            self._bar.start()

    def show(self, update: Update) -> None:
        self.last, now = update, time.perf_counter()
        if "eval/mean_return" in update.metrics:
            self._evaluated = update.metrics
        interval = 0.2 if self._bar else SECONDS_BETWEEN_LINES
        if now - self._last_line < interval and update.step < update.total_steps:
            return
        self._last_line = now
        speed = (update.step - self._first_step) / (now - self._began)
        seconds_left = min(
            (update.total_steps - update.step) / speed, (self._seconds or math.inf) - (now - self._began)
        )
        left = datetime.timedelta(seconds=round(max(seconds_left, 0)))
        if "adapt/real_steps" in update.metrics:
            kind, real = "model steps", _count(update.metrics["adapt/real_steps"])
            figures = f"{real} real steps  real return {_return_text(self._evaluated.get('eval/mean_return'))}  "
        else:
            kind = "steps"
            figures = f"return {_return_text(update.mean_return)}  {_search_text(update)}"
        steps = _count(update.step) if self._seconds else f"{_count(update.step)}/{_count(update.total_steps)}"
        line = f"{steps} {kind}  {_count(speed)}/s  {figures}{left} left"
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=self._done(update, now), description=line, refresh=True)
        else:
            say(line)

    def _done(self, update: Update, now: float) -> float:
        return max(update.step, update.total_steps * (now - self._began) / (self._seconds or math.inf))

    def close(self) -> None:
        if self._bar:
            self._bar.stop()

    def conclude(self, folder: Path) -> None:
        if self.last is not None:
            say(self._result(self.last, f"{time.perf_counter() - self._began:.1f} s"))
            for run in read_runs([folder])[0]:  # logs that cannot be read do not fail a run that has finished
                for title, evidence, remedy in diagnose(run):
                    say(f"Diagnosis: {title}. {evidence}\n  {remedy}")
        print(f"The run is in {folder}")
        print(f"  Curves:   {installed_program('tensorboard')} --logdir {shlex.quote(str(folder))}")
        print(f"  Evaluate: {command_line('evaluate', folder)}")
        if self._learner and not self._learner.finished:
            print(f"  Continue: {command_line('resume', folder)}")

    def _result(self, last: Update, took: str) -> str:
        if "adapt/real_steps" not in last.metrics:
            mean = last.mean_return
            result = "No episode ended." if mean is None else f"Mean return of recent episodes: {_return_text(mean)}."
            if last.success_rate is not None:
                result += f" Success rate: {last.success_rate:.0%}."
            if self._learner and self._learner.trials and self._learner.trials.solved:
                rate = last.metrics["stop/deterministic_success"]
                result += f" Solved: the deterministic policy succeeded {rate:.0%} of the time."
            return f"Trained to step {last.step:,} in {took}. {result}"
        success = self._evaluated.get("eval/success_rate")
        return (
            f"Trained on {last.step:,} model steps and {last.metrics['adapt/real_steps']:,} real steps in {took}. "
            f"In the real environment: mean return {_return_text(self._evaluated.get('eval/mean_return'))}"
            + ("." if success is None else f", success rate {success:.0%}.")
        )


def run_with_display(run: Callable[[Callback, OnStart], Agent]) -> None:
    display = Display()
    try:
        agent = run(display.show, display.start)
    except KeyboardInterrupt:
        if display.folder is None:
            raise
        raise KeyboardInterrupt(f"Continue with: {command_line('resume', display.folder)}") from None
    finally:
        display.close()
    display.conclude(agent.folder)
