"""What a report adds for runs of `adapt`: curves against real steps, and a map of where the model was wrong."""

from dataclasses import dataclass

import numpy as np

from icm.analysis.charts import Line, LineChart, Pen, seed_lines
from icm.analysis.columns import Columns, read_columns
from icm.analysis.grouping import Group
from icm.analysis.results import Result
from icm.analysis.runs import Run
from icm.analysis.visits import Axis, axis_over
from icm.errors import InputError
from icm.saving.folder import MODEL_ERRORS


@dataclass(frozen=True)
class ErrorMaps:
    """Each panel is [y, x]: the mean error of the real steps from a cell, and NaN where there were none."""

    group: Group
    seeds: int
    x: Axis
    y: Axis
    y_down: bool
    panels: dict[str, np.ndarray]  # by title

    @property
    def largest(self) -> float:
        return max(float(np.nanmax(panel)) for panel in self.panels.values()) or 1.0


def error_maps(groups: list[Group], seeds: int) -> tuple[list[ErrorMaps], list[str]]:
    """Maps of each group's first `seeds` runs, and any files that cannot be read."""
    maps, problems = [], []
    for group in groups:
        adapted = [run for run in group.runs if run.settings.adapt.model]
        tables = []
        for run in [run for run in adapted if _names(run) == _names(adapted[0])][:seeds]:
            try:
                tables.append(_read(run))
            except InputError as error:
                problems.append(str(error))
        if tables := [table for table in tables if len(table["step"])]:
            maps.append(_pooled(group, tables, adapted[0]))
    return maps, problems


def _names(run: Run) -> tuple[str, str]:
    return run.axis_names("error_coordinates")


def _read(run: Run) -> Columns:
    table = read_columns(run.folder / MODEL_ERRORS, ("x", "y", "error", "corrected_error"), run.has_whole_logs)
    whole = np.isfinite(sum(table.values()))
    return {name: column[whole] for name, column in table.items()}


def _pooled(group: Group, tables: list[Columns], first: Run) -> ErrorMaps:
    rows = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    x, y = (axis_over(name, [rows[key]]) for name, key in zip(_names(first), "xy", strict=True))
    cell = y.cell_of(rows["y"]) * x.cells + x.cell_of(rows["x"])

    def means(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
        counts, sums = (np.bincount(cell, weights, y.cells * x.cells) for weights in (counted, values * counted))
        return (sums / np.where(counts > 0, counts, np.nan)).reshape(y.cells, x.cells)

    adapt = first.settings.adapt
    # A network's first errors are those of an untrained one, and would hide what is left of them.
    later = np.concatenate([table["step"] >= np.median(table["step"]) for table in tables])
    panels = {} if adapt.learned else {"The model as given": means(rows["error"], np.ones(len(cell)))}
    if adapt.learned or "residual" in adapt.corrections:
        title = "The learned model" if adapt.learned else "With the residual"
        panels[f"{title}, in the later real steps"] = means(rows["corrected_error"], later)
    return ErrorMaps(group, len(tables), x, y, bool(first.summary.get("error_y_down")), panels)


def adaptation_charts(pens: dict[Result, Pen]) -> list[LineChart]:
    """None unless a group adapted. A run without a model joins the first, if it evaluated itself as it trained."""
    if not any(result.group.runs[0].settings.adapt.model for result in pens):
        return []
    returns = [line for result, pen in pens.items() for line in _lines(result.group, pen, "eval/mean_return")]
    errors = [line for result, pen in pens.items() for line in _lines(result.group, pen, "adapt/corrected_error")]
    charts = [
        LineChart(
            "real-return",
            "Evaluated return against real steps",
            "Deterministic episodes in the real environment. Their own steps are not counted.",
            "Return",
            returns,
            x_title="Real steps",
        ),
        LineChart(
            "model-error",
            "The model's error",
            "The mean over each round's real steps, with any residual added, before they were learned from.",
            "Error",
            errors,
            x_title="Real steps",
        ),
    ]
    return [chart for chart in charts if chart.lines]


def _lines(group: Group, pen: Pen, tag: str) -> list[Line]:
    curves = [
        (run.progress["adapt/real_steps" if run.settings.adapt.model else "step"], run.progress[tag])
        for run in group.runs
    ]
    return seed_lines(curves, pen)
