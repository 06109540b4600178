"""Heat maps from visits.csv: where a group's agents went, and where they were curious, in periods of training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from icm.analysis.columns import Columns, read_columns
from icm.analysis.grouping import Group
from icm.analysis.runs import Run
from icm.errors import InputError
from icm.saving.folder import VISITS

PERIODS = 5
_CELLS_PER_SIDE = 28  # coarser than the file's cells, or some would stay empty by rounding alone
_WIDEST_EXACT_GRID = 128


class Axis(NamedTuple):
    name: str
    low: float  # the first cell's outer edge
    width: float  # of a cell
    cells: int

    @property
    def high(self) -> float:
        return self.low + self.width * self.cells

    def cell_of(self, positions: np.ndarray) -> np.ndarray:
        return ((positions - self.low) / self.width).astype(int).clip(0, self.cells - 1)


@dataclass(frozen=True)
class HeatMaps:
    """The maps are [period, y, x], and NaN where no step went."""

    group: Group
    seeds: int  # how many runs are pooled
    x: Axis
    y: Axis
    y_down: bool
    ends: np.ndarray  # the last step of each period
    visits: np.ndarray  # the share of the period's steps
    curiosity: np.ndarray | None  # novelty, as a multiple of its own rollout's mean; None for plain PPO


def heat_maps(groups: Sequence[Group], seeds: int) -> tuple[list[HeatMaps], list[str]]:
    """Maps of each group's first `seeds` runs, on axes that the groups share, and any files that cannot be read."""
    problems: list[str] = []
    tables: dict[Run, Columns] = {}
    for group in groups:
        mapped = [run for run in group.scored_at(group.steps) or group.runs if (run.folder / VISITS).is_file()]
        for run in [run for run in mapped if _names(run) == _names(mapped[0])][:seeds]:
            try:
                tables[run] = _read(run)
            except InputError as error:
                problems.append(str(error))
    tables = {run: table for run, table in tables.items() if len(table["step"])}
    maps = []
    for group in groups:
        if runs := [run for run in group.runs if run in tables]:
            names = _names(runs[0])
            alike = [table for run, table in tables.items() if _names(run) == names]
            x, y = (axis_over(name, [table[key] for table in alike]) for name, key in zip(names, "xy", strict=True))
            maps.append(_pooled(group, [tables[run] for run in runs], x, y, bool(runs[0].summary.get("y_down"))))
    return maps, problems


def _names(run: Run) -> tuple[str, str]:
    return run.axis_names("coordinates")


def _read(run: Run) -> Columns:
    table = read_columns(run.folder / VISITS, ("x", "y", "visits", "novelty"), run.has_whole_logs)
    known = np.isfinite(table["x"] + table["y"]) & (table["visits"] > 0)
    table = {name: column[known] for name, column in table.items()}
    # Raw novelty drifts with the features, and differs between seeds. Only its ratio within a rollout compares.
    rollout = np.unique(table["step"], return_inverse=True)[1]
    means = np.bincount(rollout, table["novelty"] * table["visits"]) / np.bincount(rollout, table["visits"])
    table["novelty"] = table["novelty"] / np.where(means > 0, means, np.nan)[rollout]
    return table


def axis_over(name: str, positions: list[np.ndarray]) -> Axis:
    low, high = float(min(map(np.min, positions))), float(max(map(np.max, positions)))
    if high == low or (high - low < _WIDEST_EXACT_GRID and all((part == part.round()).all() for part in positions)):
        return Axis(name, low - 0.5, 1.0, round(high - low) + 1)
    return Axis(name, low, (high - low) / _CELLS_PER_SIDE, _CELLS_PER_SIDE)


def _pooled(group: Group, tables: list[Columns], x: Axis, y: Axis, y_down: bool) -> HeatMaps:
    rows = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    updates = np.unique(rows["step"])
    ends = np.array([part[-1] for part in np.array_split(updates, min(PERIODS, len(updates)))])
    shape = (len(ends), y.cells, x.cells)
    cell = np.ravel_multi_index(
        (np.searchsorted(ends, rows["step"]), y.cell_of(rows["y"]), x.cell_of(rows["x"])), shape
    )

    def totals(weights: np.ndarray) -> np.ndarray:
        return np.bincount(cell, weights, np.prod(shape)).reshape(shape)

    def where_visited(weights: np.ndarray) -> np.ndarray:
        counts = totals(weights)
        return np.where(counts > 0, counts, np.nan)

    visits, scored = where_visited(rows["visits"]), np.isfinite(rows["novelty"])
    curiosity = totals(np.nan_to_num(rows["novelty"]) * rows["visits"]) / where_visited(scored * rows["visits"])
    shares = visits / np.nansum(visits, axis=(1, 2), keepdims=True)
    return HeatMaps(group, len(tables), x, y, y_down, ends, shares, curiosity if scored.any() else None)
