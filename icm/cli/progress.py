"""What a training run shows: a live bar on a terminal, plain lines elsewhere, and where to go next."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from rich.progress import Progress

from icm.agents.agent import Agent
from icm.analysis.account import account_lines
from icm.analysis.runs import read_runs
from icm.cli.reporting import say
from icm.config.adapt import AdaptSettings
from icm.rollout.updates import Update
from icm.runs.learner import Learner
from icm.runs.lifecycle import Callback, OnStart
from icm.runs.status import Status
from icm.system.bars import terminal_bars
from icm.system.commands import command_line, installed_program

SECONDS_BETWEEN_LINES = 5.0


def _model_text(adapt: AdaptSettings) -> str:
    if adapt.learned:
        return "a learned model" + (" (correction: penalty)" if "penalty" in adapt.corrections else "")
    return f"the model {adapt.model} (correction: {' and '.join(adapt.corrections) or 'none'})"


class Display:
    def __init__(self) -> None:
        self.folder: Path | None = None
        self._learner: Learner | None = None
        self._status: Status | None = None
        self._bar: Progress | None = None

    def start(self, folder: Path, learner: Learner) -> None:
        settings = learner.settings
        self.folder, self._learner, self._status = folder, learner, Status(learner)
        if learner.finished:
            say(f"The run has already finished, at step {learner.progress.step:,}. A larger --steps extends it.")
            return
        method = "plain PPO" if learner.curiosity is None else f"curiosity ({settings.curiosity.kind})"
        resumed = f", from step {learner.progress.step:,}" if learner.progress.updates else ""
        task = (
            f"for {settings.env.id} inside {_model_text(settings.adapt)}," if settings.adapt.model else settings.env.id
        )
        say(f"Training {task} with {method} on the {learner.ppo.engine.name} engine{resumed}, in {folder}")
        if sys.stderr.isatty():
            self._bar = terminal_bars(transient=False)
            self._bar.add_task("collecting the first rollout", total=1)
            self._bar.start()

    def show(self, update: Update) -> None:
        status = self._status
        if not (status and status.is_due(update, 0.2 if self._bar else SECONDS_BETWEEN_LINES)):
            return
        if self._bar:
            line, share = status.line(update), status.share(update)
            self._bar.update(self._bar.task_ids[0], completed=share, description=line, refresh=True)
        else:
            say(status.line(update))

    def close(self) -> None:
        if self._bar:
            self._bar.stop()

    def conclude(self, folder: Path) -> None:
        if self._status and self._status.last:
            say(self._status.result(self._status.last))
            for run in read_runs([folder])[0]:  # logs that cannot be read do not fail a run that has finished
                for heading, line in account_lines(run).items():
                    say(f"  {heading:13}{line}")
        print(f"The run is in {folder}")
        print(f"  Curves:   {installed_program('tensorboard')} --logdir {shlex.quote(str(folder))}")
        print(f"  Evaluate: {command_line('evaluate', folder)}")
        if self._learner and not self._learner.finished:
            print(f"  Continue: {command_line('resume', folder)}")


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
