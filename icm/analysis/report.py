"""From run folders to a page, figures and a table."""

import base64
import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape
from importlib.util import find_spec
from pathlib import Path

from icm.analysis.study import Study, study_runs
from icm.analysis.tables import table_writer
from icm.analysis.wording import aligned, html_table
from icm.errors import InputError, did_you_mean
from icm.saving.folder import require_not_of_a_run
from icm.system.files import write_output
from icm.system.imports import require_extra

FORMATS = ("png", "svg", "pdf")
COLUMN_INCHES = 3.25  # of most two-column papers, or a little less
_PER_INCH = {"": 1, "in": 1, "cm": 2.54, "mm": 25.4, "pt": 72.27}

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Report:
    """What `icm.report` and `icm.compare` return. It prints as text, and shows its charts in a notebook."""

    _study: Study
    folder: Path | None = None  # where `compare` put its runs

    @property
    def table(self) -> list[dict[str, str]]:
        """A row for each setting of each task, as it is printed."""
        tables = {task.title: task.comparison.table for task in self._study.tasks}
        return [
            {"Task": title} | dict(zip(header, row, strict=True))
            for title, (header, *rows) in tables.items()
            for row in rows
        ]

    @property
    def verdict(self) -> str:
        return "\n".join(task.comparison.verdict for task in self._study.tasks)

    def __repr__(self) -> str:
        tasks = self._study.tasks
        return "\n\n".join(f"{one.title}\n{aligned(one.comparison.table)}\n\n{one.comparison.verdict}" for one in tasks)

    def _repr_html_(self) -> str:
        """With plain pictures, which every notebook shows, and which need no script."""
        parts = []
        for task in self._study.tasks:
            parts += [f"<h3>{escape(task.title)}</h3>", html_table(task.comparison.table)]
            parts += [f"<p>{escape(line)}</p>" for line in task.comparison.verdict.splitlines()]
            if not find_spec("matplotlib"):
                continue
            from icm.analysis.figures import rendered

            for name, png in rendered(task, "png", dpi=100, only=("learning", "visits-")).items():
                parts.append(f'<img alt="{name}" src="data:image/png;base64,{base64.b64encode(png).decode()}">')
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def write_report(
    folders: Iterable[Path],
    html: Path | None,
    threshold: float | None = None,
    figures: Path | None = None,
    file_format: str = "png",
    table: Path | None = None,
    width: str | float | None = None,
    names: Mapping[str, str] | None = None,
) -> Study:
    """Each folder is a run, or has runs beneath it. `figures` is a folder for the charts as files."""
    if html:
        require_extra("plotly", "report", "The HTML report")
    if figures:
        require_extra("matplotlib", "report", "--figures")
    for option, file in (("--html", html), ("--table", table)):
        if file:
            require_not_of_a_run(Path(file), option)
    if table and table.name == "results.csv" and (table.parent / "sweep.json").exists():
        raise InputError(f"{table} is the sweep's own file. Give --table another name.")
    if file_format not in FORMATS:
        raise InputError(f"The format must be png, svg or pdf.{did_you_mean(str(file_format), FORMATS)}")
    write_table, inches = table and table_writer(table), _inches(width, file_format)
    study = study_runs(folders, threshold, names)
    for notice in study.notices:
        log.warning("%s", notice)
    if html:
        from icm.analysis.page import render_page

        write_output(Path(html), render_page(study).encode(errors="replace"))  # a folder's name may not be UTF-8
    if figures:
        from icm.analysis.figures import write_figures

        write_figures(study, Path(figures), file_format, inches)
    if table and write_table:
        text = write_table({task.title: task.comparison for task in study.tasks})
        write_output(table, text.encode(errors="replace"))
    return study


def _inches(width: str | float | None, file_format: str) -> float | None:
    if width is None:
        return COLUMN_INCHES if file_format == "pdf" else None
    match = re.fullmatch(r"(\d+\.?\d*) ?(in|cm|mm|pt|)", str(width).strip().lower())
    if not (match and 2 <= (inches := float(match[1]) / _PER_INCH[match[2]]) <= 20):
        raise InputError(f"The width must be from 2 to 20 inches, as in 3.25in, 8.5cm or 235pt, not {width!r:.40}.")
    return inches
