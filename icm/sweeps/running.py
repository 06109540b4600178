"""A sweep from its plan to its results, doing only what its folder lacks."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from icm.errors import InputError, RunError
from icm.saving.trust import WRITTEN_HERE, mark_as_own
from icm.sweeps.cluster import connected
from icm.sweeps.display import Display
from icm.sweeps.folder import Ended, SweepFolder, open_folder
from icm.sweeps.grid import GridSchedule
from icm.sweeps.plan import Plan
from icm.sweeps.results import ResultsFile
from icm.sweeps.same_code import SweepCode
from icm.sweeps.trials import Outcome, Trial, code_of_sweep, varied_keys
from icm.sweeps.workplace import Workplace, workplace_for
from icm.system.interrupts import Interrupts

log = logging.getLogger(__name__)


class Schedule(Protocol):
    """Decides which trials run: a grid's or a search's."""

    @property
    def remaining(self) -> int:
        """The trials that have not ended, whether or not they have been handed out."""

    def next_trial(self) -> Trial | None:
        """None if there is nothing to start until another trial ends."""

    def record(self, trial: Trial, outcome: Outcome) -> None: ...

    def conclude(self) -> tuple[list[list[str]], list[str]]:
        """A table with its header, and sentences to go below it."""


@dataclass(frozen=True)
class Results:
    trials: dict[str, Ended]  # by the name of their folder
    table: list[list[str]]
    notes: list[str]


def run_sweep(
    plan: Plan, out: Path, address: str | None = None, cores: int | None = None, send: Sequence[Path] = ()
) -> Results:
    """`send` names files and folders that trials on a cluster need, besides those that the plan shows."""
    try:
        return _run_sweep(plan, out, address, cores, send)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"Finished trials are kept. Run it again with --out {out} to do the rest.") from None


def require_no_failure(results: Results, out: Path) -> None:
    failed = {name: run.outcome for name, run in results.trials.items() if run.outcome.status == "failed"}
    if failed:
        name, outcome = next(iter(failed.items()))
        cause = " ".join(str(outcome.error).split())
        raise RunError(
            f"{len(failed)} of {len(results.trials)} trials failed, such as {name}: {cause}\n"
            f"See {out / 'results.csv'}. Run it again with --out {out} to retry only those."
        )


def _run_sweep(plan: Plan, out: Path, address: str | None, cores: int | None, send: Sequence[Path]) -> Results:
    interrupts = Interrupts()
    with interrupts.watching(), open_folder(out) as folder:
        schedule = _schedule(plan, folder)
        results = ResultsFile(folder, varied_keys(plan.variants))
        results.write()
        code = SweepCode(plan.variants, plan.factory)
        for name, run in folder.ended.items():
            if folder.kept(name):
                code.require_same_as_in(out / name, *run)
        mark_as_own(out, [WRITTEN_HERE, *code_of_sweep(plan.variants)])
        if schedule.remaining:
            workplace = replace(
                workplace_for(plan.variants, plan.factory, code.modules, address is not None, send), out=out
            )
            _run_remaining(plan, code, workplace, schedule, folder, results, address, cores, interrupts)
        else:
            log.warning("Every trial in %s is done already.", out)
        return Results(folder.ended, *schedule.conclude())


def _schedule(plan: Plan, folder: SweepFolder) -> Schedule:
    if plan.search is None:
        return GridSchedule(plan, folder)
    from icm.sweeps.search import SearchSchedule  # which loads Optuna

    return SearchSchedule(plan, plan.search, folder)


def _run_remaining(
    plan: Plan,
    code: SweepCode,
    workplace: Workplace,
    schedule: Schedule,
    folder: SweepFolder,
    results: ResultsFile,
    address: str | None,
    cores: int | None,
    interrupts: Interrupts,
) -> None:
    kept = sum(folder.kept(name) is not None for name in folder.ended)
    with connected(address, cores, interrupts):
        from icm.sweeps.pool import lacks_gpu, open_pool  # only now, as Ray reads its variables on being imported

        if lacks_gpu(plan.variants):
            if address is None:
                raise InputError("device is cuda, but Ray finds no GPU on this machine. Set device to cpu or auto.")
            log.warning("The cluster has no GPU now. Trials with device=cuda will wait for one.")
        with (
            open_pool(workplace, cores) as pool,
            closing(Display(kept, schedule.remaining, pool.cores, prunes=plan.search is not None)) as display,
        ):
            while True:
                while pool.has_room() and (trial := schedule.next_trial()):
                    pool.send(trial)
                if not pool.shares():
                    return
                for trial, outcome, files in pool.wait():
                    code.require_same_as_in(folder.path / trial.name, trial.settings, outcome)  # edited meanwhile
                    with interrupts.deferred():
                        folder.receive(trial, code.stamped(outcome), files)
                        results.write(trial.name)
                        schedule.record(trial, outcome)
                    display.ended(trial, outcome, schedule.remaining)
                interrupts.check()
                display.show(schedule.remaining, pool.shares())
