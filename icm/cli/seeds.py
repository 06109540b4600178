"""`train --seeds` and its `resume`: one display for all of the runs, and a closing table."""

import shlex
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from icm.analysis.account import account_of, record_account
from icm.analysis.runs import read_runs
from icm.analysis.wording import MISSING, aligned, number
from icm.cli.progress import SECONDS_BETWEEN_LINES
from icm.cli.reporting import say
from icm.config import Settings
from icm.errors import IcmError
from icm.saving.folder import read_settings, read_summary, seeds_in
from icm.saving.named_code import named_code
from icm.saving.trust import Trust
from icm.sweeps.side_by_side import Ended, Progress, lay_out, run_side_by_side
from icm.system.bars import terminal_bars
from icm.system.commands import command_line, installed_program
from icm.system.resources import usable_cores


def train_seeds(settings: Settings, count: int, out: Path | None) -> None:
    resume_seeds(lay_out(settings, count, out), None, False)


def resume_seeds(top: Path, steps: str | None, trust: bool) -> None:
    runs = seeds_in(top)
    for run in runs:
        settings = read_settings(run, {} if steps is None else {"total_steps": steps})
        Trust(run, named_code(settings), trust).require()
    unfinished = [run for run in runs if steps or read_summary(run).get("status") != "finished"]
    at_once = max(min(usable_cores() // settings.cores, len(unfinished)), 1)
    say(f"Training {len(unfinished)} of {len(runs)} seed(s) of {settings.env.id}, {at_once} at a time, in {top}")
    try:
        errors = _watch(unfinished, at_once, steps)
    except KeyboardInterrupt:
        again = command_line("resume", top, *(["--steps", steps] if steps else []))
        raise KeyboardInterrupt(f"Continue with: {again}") from None
    _conclude(top, runs)
    if errors:
        run, error = next(iter(errors.items()))
        raise type(error)(f"{len(errors)} of {len(runs)} seeds failed, such as {run.name}: {error}", error.frames)


def _watch(runs: Sequence[Path], at_once: int, steps: str | None) -> dict[Path, IcmError]:
    is_live, warned, errors, last_line = sys.stderr.isatty(), set(), dict[Path, IcmError](), 0.0
    display = terminal_bars(transient=True)
    tasks = {run: display.add_task(run.name, total=1, visible=False) for run in runs}
    lines: dict[Path, str] = {}
    with display, closing(run_side_by_side(runs, at_once, steps)) as all_news:
        for run, news in all_news:
            if isinstance(news, Progress):
                lines[run] = f"{run.name}  {news.line}"
                display.update(tasks[run], completed=news.share, description=lines[run], visible=True, refresh=True)
            elif isinstance(news, Ended):
                lines.pop(run, None)
                display.update(tasks[run], visible=False, refresh=True)
                say(f"{run.name} failed: {news.error}" if news.error else f"{run.name} is done")
                errors |= {run: news.error} if news.error else {}
            elif news not in warned:
                warned.add(news)
                say(f"{run.name}: {news}")
            if lines and not is_live and time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                say("\n".join(lines.values()))
    return errors


def _conclude(top: Path, folders: Sequence[Path]) -> None:
    runs = read_runs(folders)[0]
    accounts = {run: account_of(run) for run in runs if run.has_whole_logs}
    for run in accounts:
        record_account(run.folder)  # its command is then spelled as the user's was
    scores = {run: account["agent"] for run, account in accounts.items() if account["agent"]}
    rows = [["Seed", "Steps", "Return", "Success", "Cause"]]
    for run in runs:
        figures = _cells(scores[run]["mean_return"], scores[run]["success_rate"]) if run in scores else [MISSING] * 2
        cause = accounts[run]["cause"] or MISSING if run in accounts else run.status
        rows.append([str(run.settings.seed), f"{run.steps:,}", *figures, cause])
    if len(scores) > 1:
        table = np.array([[score["mean_return"], score["success_rate"]] for score in scores.values()], float)
        for title, spread in (("Median", np.median), ("Lowest", np.min), ("Highest", np.max)):
            rows.append([title, "", *_cells(*spread(table, axis=0)), ""])
    print(aligned(rows))
    for run, account in [(run, account) for run, account in accounts.items() if account["cause"]][:1]:
        is_short = account["cause"] == "still_improving"
        command = (
            account["try"].replace(shlex.quote(str(run.folder)), shlex.quote(str(top))) if is_short else account["try"]
        )
        print(f"{run.folder.name}: {account['evidence']}\n  Try:      {command}")
    print(f"The runs are in {top}")
    print(f"  Curves:   {installed_program('tensorboard')} --logdir {shlex.quote(str(top))}")
    print(f"  Report:   {command_line('report', top, '--html', top / 'report.html')}")


def _cells(mean_return: float, success_rate: float | None) -> list[str]:
    return [number(mean_return), MISSING if success_rate is None or np.isnan(success_rate) else f"{success_rate:.0%}"]
