"""Everything that a report says about some run folders, before any of it is drawn."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from icm.analysis.adaptation import ErrorMaps, adaptation_charts, error_maps
from icm.analysis.breakdown import breakdown_charts
from icm.analysis.charts import IntervalChart, LineChart, Pen, choose_pens, task_charts
from icm.analysis.comparison import Comparison, compare
from icm.analysis.grouping import Group, split_groups, split_tasks, without_repeats
from icm.analysis.naming import Names
from icm.analysis.overview import overview_charts
from icm.analysis.results import Result
from icm.analysis.runs import Run, find_runs, read_runs
from icm.analysis.visits import HeatMaps, heat_maps
from icm.analysis.wording import counted
from icm.envs.making import UNNAMED_FACTORY
from icm.errors import InputError

# visits.csv is by far a run's largest file, so a report reads only some.
_MOST_RUNS_MAPPED, _MOST_SEEDS_MAPPED = 80, 10


@dataclass(frozen=True)
class Task:
    title: str
    comparison: Comparison
    pens: dict[Result, Pen]  # the groups that are charted
    charts: list[LineChart | IntervalChart]
    maps: list[HeatMaps]
    adaptation: list[LineChart]
    errors: list[ErrorMaps]
    only_run: Run | None  # if there is nothing to compare it with


@dataclass(frozen=True)
class Study:
    tasks: list[Task]
    names: dict[Run, str]  # each folder, without the part that they all share
    notices: list[str]


def study_runs(
    folders: Iterable[Path], threshold: float | None = None, names: Mapping[str, str] | None = None
) -> Study:
    rename = Names(names)
    runs, problems = read_runs(find_runs(folders))
    if not runs:
        raise InputError(problems[0] if problems else "There is nothing to report. Give at least one folder.")
    notices = [f"A run is left out. {problem}" for problem in problems]
    comparisons = {
        title: compare(
            [Group(group.label, without_repeats(group.runs)) for group in split_groups(members, rename)], threshold
        )
        for title, members in split_tasks(runs).items()
    }
    kept = [run for comparison in comparisons.values() for result in comparison.results for run in result.group.runs]
    if repeats := len(runs) - len(kept):
        notices.append(f"Not counted, for repeating the seed and the episodes of another: {counted(repeats, 'run')}.")
    if (unnamed := sum(run.env_name.startswith(UNNAMED_FACTORY) for run in kept)) > 1:
        notices.append(
            f"{unnamed:,} older runs do not say which environment their factory built. Those with the same spaces "
            "are taken for one task: report them apart if they are not."
        )
    pens = {title: choose_pens(comparison.results) for title, comparison in comparisons.items()}
    seeds = min(max(1, _MOST_RUNS_MAPPED // sum(map(len, pens.values()))), _MOST_SEEDS_MAPPED)
    tasks = []
    for title, comparison in comparisons.items():
        groups, charts = [result.group for result in pens[title]], task_charts(comparison, pens[title])
        charts += breakdown_charts(pens[title])
        only_run = groups[0].runs[0] if len(groups) == len(groups[0].runs) == 1 else None
        if only_run and (overview := overview_charts(only_run)):
            charts = [*overview, *(one for one in charts if one.name != "learning" and "-end-reason-" not in one.name)]
        (maps, problems), (errors, more_problems) = heat_maps(groups, seeds), error_maps(groups, seeds)
        notices += [f"A heat map is left out. {problem}" for problem in problems + more_problems]
        charts, adaptation = _retitled(charts, rename), _retitled(adaptation_charts(pens[title]), rename)
        maps, errors = _with_axes_named(maps, rename), _with_axes_named(errors, rename)
        renamed = replace(comparison, rename=rename)
        header, *rows = renamed.table
        if names and (len(set(header)) < len(header) or len({row[0] for row in rows}) < len(rows)):
            raise InputError("Two settings, or two columns, have been given the same name. Name them apart.")
        tasks.append(Task(rename(title), renamed, pens[title], charts, maps, adaptation, errors, only_run))
    rename.require_all_used()
    if len({task.title for task in tasks}) < len(tasks):
        raise InputError("Two tasks have been given the same name. Tasks are never pooled, so name them apart.")
    return Study(tasks, _short_names(kept), notices)


def _retitled(charts: list[Any], rename: Names) -> list[Any]:
    titles = ("title", "x_title", "y_title")
    return [replace(one, **{key: rename(getattr(one, key)) for key in titles if hasattr(one, key)}) for one in charts]


def _with_axes_named(maps: list[Any], rename: Names) -> list[Any]:
    return [
        replace(one, x=one.x._replace(name=rename(one.x.name)), y=one.y._replace(name=rename(one.y.name)))
        for one in maps
    ]


def _short_names(runs: list[Run]) -> dict[Run, str]:
    paths = {run: Path(os.path.normpath(run.folder.absolute())) for run in runs}
    parents = zip(*(path.parent.parts for path in paths.values()), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, parents)))
    return {run: Path(*path.parts[shared:]).as_posix() for run, path in paths.items()}
