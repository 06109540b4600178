"""A sweep's results as tables: results.csv with a row for each trial, and a summary over the seeds."""

import csv
import io
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from icm.sweeps.folder import RESULTS, Ended, SweepFolder
from icm.sweeps.labels import value_text
from icm.sweeps.trials import Metric, shown_values
from icm.system.spreadsheets import inert

FIGURES = ("final_return", "average_return", "steps", "seconds", "weights_sha256", "error")


class ResultsFile:
    def __init__(self, folder: SweepFolder, keys: Sequence[str]) -> None:
        self._folder, self._keys = folder, keys
        self._rows = {name: self._row(name) for name in folder.ended}

    def write(self, changed: str | None = None) -> None:
        if changed:
            self._rows[changed] = self._row(changed)
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(["trial", "status", "seed", *self._keys, *FIGURES])
        writer.writerows(self._rows[name] for name in sorted(self._rows))
        self._folder.write(RESULTS, text.getvalue().encode(errors="replace"))

    def _row(self, name: str) -> list[str]:
        settings, outcome = self._folder.ended[name]
        values = shown_values(settings)
        given = [_cell(values[key]) if key in values else "" for key in self._keys]
        figures = ["" if (figure := getattr(outcome, column)) is None else _cell(figure) for column in FIGURES]
        return [name, outcome.status, str(settings.seed), *given, *figures]


def _cell(value: Any) -> str:
    return inert(value) if isinstance(value, str) else value_text(value)


def scores(runs: Iterable[Ended], metric: Metric) -> list[float]:
    """Of the runs that finished, and saw an episode end."""
    found = (getattr(run.outcome, metric) for run in runs if run.outcome.status == "finished")
    return [score for score in found if score is not None]


def score_cells(values: Sequence[float]) -> list[str]:
    """Mean, lowest and highest."""
    return [f"{figure(values):.5g}" if values else "-" for figure in (fmean, min, max)]
