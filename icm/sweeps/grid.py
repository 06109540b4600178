"""Seeds times a grid: which of its trials are still to run."""

from collections import deque
from collections.abc import Mapping

from icm.errors import InputError
from icm.sweeps.folder import Ended, SweepFolder
from icm.sweeps.labels import folder_name, label
from icm.sweeps.plan import Plan
from icm.sweeps.results import score_cells, scores
from icm.sweeps.trials import Outcome, Trial, fingerprint, naming_keys, with_seed


def grid_trials(plan: Plan, ended: Mapping[str, Ended]) -> list[Trial]:
    """Seed by seed, so that a sweep cut short has some of every variant.

    A result is recognised by its settings, so a grid can gain seeds, values and keys.
    """
    keys = naming_keys(plan.variants)
    names = {fingerprint(run.settings): name for name, run in ended.items()}
    taken, trials = {name.lower() for name in ended}, []
    for seed in plan.seeds:
        for variant in plan.variants:
            settings = with_seed(variant, seed)
            name = names.get(fingerprint(settings)) or folder_name(settings, keys, taken)
            taken.add(name.lower())
            trials.append(Trial(name, settings))
    return trials


class GridSchedule:
    def __init__(self, plan: Plan, folder: SweepFolder) -> None:
        if folder.search and folder.ended:
            raise InputError(f"{folder.path} holds a search, and this is a grid. Choose another --out.")
        self._folder, self._variants = folder, plan.variants
        self._trials = grid_trials(plan, folder.ended)
        folder.require_only(self._trials)
        folder.write_manifest()
        self._waiting = deque(trial for trial in self._trials if not folder.kept(trial.name))
        self.remaining = len(self._waiting)

    def next_trial(self) -> Trial | None:
        return self._waiting.popleft() if self._waiting else None

    def record(self, trial: Trial, outcome: Outcome) -> None:
        self.remaining -= 1

    def conclude(self) -> tuple[list[list[str]], list[str]]:
        keys = naming_keys(self._variants)
        table = [["Settings", "Seeds", "Final return", "Lowest", "Highest"]]
        for index, variant in enumerate(self._variants):
            runs = [self._folder.ended[trial.name] for trial in self._trials[index :: len(self._variants)]]
            values = scores(runs, "final_return")
            counted = str(len(runs)) if len(values) == len(runs) else f"{len(values)} of {len(runs)}"
            table.append([label(variant, keys) or "base", counted, *score_cells(values)])
        return table, []
