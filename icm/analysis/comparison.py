"""Groups of seeds on one task, side by side: a table and a verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from icm.analysis.grouping import Group, without_repeats
from icm.analysis.results import Result, measure
from icm.analysis.runs import read_runs
from icm.analysis.scores import Threshold, default_threshold
from icm.analysis.verdict import verdict
from icm.analysis.wording import MISSING, step_count, with_interval
from icm.errors import InputError


@dataclass(frozen=True)
class Comparison:
    results: list[Result]  # the baseline's first
    threshold: Threshold | None
    rename: Callable[[str], str] = str  # for the columns' titles

    @property
    def verdict(self) -> str:
        """A line for each paragraph."""
        return "\n".join(verdict(self.results))

    @property
    def table(self) -> list[list[str]]:
        """The header, then a row for each group."""
        header = ["Setting", "Seeds", "Steps", "Final return", "Whole-run return"]
        if self.threshold:
            header += [f"Reached {self.threshold.value:g}", "Median steps"]
        if len(self.results) > 1:
            header += ["P(ends higher)", "P(learns faster)"]
        return [list(map(self.rename, header)), *map(self._row, self.results)]

    def _row(self, result: Result) -> list[str]:
        group = result.group
        scored, seeds = len(group.scored_at(group.steps)), len(group.runs)
        row = [group.label, str(seeds) if scored == seeds else f"{scored} of {seeds}", step_count(group.steps)]
        row += [with_interval(result.final), with_interval(result.average)]
        if self.threshold:
            row += [f"{result.solved} of {seeds}", step_count(result.median_steps) if seeds else MISSING]
        if len(self.results) > 1:
            for contest in (result.final_contest, result.average_contest):
                chance = with_interval(contest.improvement if contest else None, share=True)
                row.append("baseline" if result is self.results[0] else chance)
        return row


def compare(groups: Sequence[Group], threshold: float | None = None) -> Comparison:
    runs = [run for group in groups for run in group.runs]
    mark = default_threshold(runs) if threshold is None else Threshold(threshold, "--threshold")
    return Comparison(measure(groups, mark), mark)


def compare_groups(groups: dict[str, list[Path]], threshold: float | None = None) -> Comparison:
    """`groups` gives each label's run folders, all of one task, and the baseline's first.

    A trial that failed before it wrote its settings is passed over.
    """
    if not groups:
        raise InputError("There is nothing to compare. Give at least one group of run folders.")
    read = [Group(label, without_repeats(read_runs(map(Path, folders))[0])) for label, folders in groups.items()]
    return compare(read, threshold)
