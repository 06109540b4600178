"""A sweep from its plan to its results, doing only what its folder lacks."""

import logging
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from icm.errors import InputError, RunError
from icm.sweeps.cluster import connected
from icm.sweeps.display import Display
from icm.sweeps.folder import Ended, SweepFolder, open_folder
from icm.sweeps.grid import GridSchedule
from icm.sweeps.plan import Plan
from icm.sweeps.results import ResultsFile
from icm.sweeps.trials import Outcome, Trial, varied_keys
from icm.sweeps.workplace import code_sha256, factory_sha256, workplace_for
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


def run_sweep(plan: Plan, out: Path, address: str | None = None, cores: int | None = None) -> Results:
    try:
        return _run_sweep(plan, out, address, cores)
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


def _run_sweep(plan: Plan, out: Path, address: str | None, cores: int | None) -> Results:
    interrupts = Interrupts()
    with interrupts.watching(), open_folder(out) as folder:
        schedule = _schedule(plan, folder)
        results = ResultsFile(folder, varied_keys(plan.variants))
        results.write()
        _warn_of_changed_code(folder, plan)
        if schedule.remaining:
            _run_remaining(plan, schedule, folder, results, address, cores, interrupts)
        else:
            log.warning("Every trial in %s is done already.", out)
        return Results(folder.ended, *schedule.conclude())


def _schedule(plan: Plan, folder: SweepFolder) -> Schedule:
    if plan.search is None:
        return GridSchedule(plan, folder)
    from icm.sweeps.search import SearchSchedule  # which loads Optuna

    return SearchSchedule(plan, plan.search, folder)


def _warn_of_changed_code(folder: SweepFolder, plan: Plan) -> None:
    """Not an error: mending a fault that failed some of the trials is a change too."""
    kept = [run for name, run in folder.ended.items() if folder.kept(name)]
    factory = factory_sha256(plan.factory)
    if older := sum(run.outcome.code_sha256 != (factory or code_sha256(run.settings)) for run in kept):
        log.warning(
            "Your own module has changed since %d trial(s) in %s ran, and they are kept. "
            "If the change alters results, choose another --out.",
            *(older, folder.path),
        )


def _run_remaining(
    plan: Plan,
    schedule: Schedule,
    folder: SweepFolder,
    results: ResultsFile,
    address: str | None,
    cores: int | None,
    interrupts: Interrupts,
) -> None:
    workplace = workplace_for(plan.variants, address is not None, plan.factory)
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
                    with interrupts.deferred():
                        folder.receive(trial, outcome, files)
                        results.write(trial.name)
                        schedule.record(trial, outcome)
                    display.ended(trial, outcome, schedule.remaining)
                interrupts.check()
                display.show(schedule.remaining, pool.shares())
