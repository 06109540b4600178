"""Charts as PNG, SVG or PDF files, for papers."""

import io
import logging
import math
import re
import textwrap
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, PercentFormatter

from icm.analysis.adaptation import ErrorMaps
from icm.analysis.charts import IntervalChart, LineChart, map_rows, period_titles
from icm.analysis.study import Study, Task
from icm.analysis.visits import HeatMaps
from icm.analysis.wording import wrapped
from icm.errors import InputError
from icm.system.files import write_output

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a user's label is a dollar sign
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e9ecf1",
    "axes.axisbelow": True,
    "figure.constrained_layout.use": True,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # publishers refuse Type 3
}
_IN_A_PAPER: dict[Any, Any] = {"font.size": 8, "axes.linewidth": 0.6}

log = logging.getLogger(__name__)
_TWO_COLUMNS = 6.75  # inches
_LINE_STYLES: dict[str, dict[str, Any]] = {
    "solid": {"linewidth": 2},
    "seed": {"linewidth": 0.6, "alpha": 0.35},
    "dotted": {"linewidth": 1.6, "linestyle": ":"},
    "stairs": {"linewidth": 2, "drawstyle": "steps-post"},
}
_LETTERS_PER_INCH, _INCHES_PER_LINE = 11, 0.17
_LEVEL = {"color": "#8a94a3", "linewidth": 0.8, "linestyle": "--"}


def write_figures(study: Study, folder: Path, file_format: str, inches: float | None = None) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create {folder}: {error.strerror}. Give --figures another folder.") from error
    for place, task in enumerate(study.tasks, 1):
        stem = re.sub(r"[^A-Za-z0-9]+", "-", task.title)[:60].strip("-") or "task"
        stem = f"{place}-{stem}" if len(study.tasks) > 1 else stem
        for name, content in rendered(task, file_format, inches).items():
            write_output(folder / f"{stem}-{name}.{file_format}", content)


def rendered(
    task: Task, file_format: str, inches: float | None = None, dpi: int = 200, only: str | tuple[str, ...] = ""
) -> dict[str, bytes]:
    """The figures whose names start with `only`. For a paper they are `inches` wide, and leave titles to captions."""
    files = {}
    with (
        matplotlib.rc_context(_STYLE | (_IN_A_PAPER if inches else {})),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.filterwarnings("always", "Glyph .* missing from font")
        for name, title, figure in _figures(task, inches):
            if not name.startswith(only):
                continue
            if not inches:
                _add_title(figure, title)
            content = io.BytesIO()
            figure.savefig(content, format=file_format, dpi=dpi, bbox_inches=None if inches else "tight")
            files[name] = content.getvalue()
    if file_format != "svg" and any("missing from font" in str(warning.message) for warning in caught):
        log.warning("The figures' font lacks some letters of a name. Use --format svg, or rename it with --name.")
    return files


def _figures(task: Task, inches: float | None) -> Iterator[tuple[str, str, Figure]]:
    width = inches or 5.5
    for chart in (*task.charts, *task.adaptation):
        if isinstance(chart, LineChart):
            _draw_lines(figure := Figure((width, 0.6 * width)), chart)
        else:
            _draw_intervals(figure := Figure((width, 0.5 if inches else 1.2)), chart)
        yield chart.name, f"{chart.title}: {task.title}", figure
    maps = [(f"visits-{place}", one.group, _map_figure(one)) for place, one in enumerate(task.maps, 1)]
    maps += [(f"model-errors-{place}", one.group, _error_figure(one)) for place, one in enumerate(task.errors, 1)]
    for name, group, figure in maps:
        if inches:  # their rows of panels span both columns
            wide = max(inches, _TWO_COLUMNS)
            figure.set_size_inches(wide, figure.get_figheight() * wide / figure.get_figwidth())
        yield name, f"{task.title}: {group.label}", figure


def _add_title(figure: Figure, title: str) -> None:
    lines = textwrap.wrap(title, int(_LETTERS_PER_INCH * figure.get_figwidth()))
    figure.suptitle("\n".join(lines), fontsize=10)
    _make_room(figure, len(lines) - 1)


def _make_room(figure: Figure, lines: float) -> None:
    """Text makes the figure taller, rather than the chart smaller."""
    figure.set_figheight(figure.get_figheight() + _INCHES_PER_LINE * lines)


def _draw_lines(figure: Figure, chart: LineChart) -> None:
    axes = figure.add_subplot()
    legend: dict[str, Line2D] = {}
    for line in chart.lines:
        values = np.where(line.y > 0, line.y, np.nan) if chart.scale == "log" else line.y
        (drawn,) = axes.plot(line.x, values, color=line.pen.colour, marker="o" if len(values) == 1 else "")
        drawn.update(_LINE_STYLES[line.style])
        if line.band is not None:
            axes.fill_between(line.x, line.band[0], line.band[1], color=line.pen.colour, alpha=0.18, linewidth=0)
        if line.style != "seed":
            legend[", ".join(filter(None, (line.detail, line.pen.label)))] = drawn
    if chart.level is not None:
        axes.axhline(chart.level).update(_LEVEL)
    if chart.scale == "log":
        axes.set_ylim(*(10.0**power for power in chart.decades))
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")  # the default needs the maths that is switched off
        axes.yaxis.set_minor_formatter("")
    elif chart.scale == "share":
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set(xlabel=chart.x_title, ylabel=chart.y_title, xlim=(0, None))
    axes.grid()
    labels = ["\n".join(wrapped(label, _half_a_line(figure))) for label in legend]
    _make_room(figure, _most_lines(labels) * math.ceil(len(labels) / 2))
    figure.legend(legend.values(), labels, loc="outside lower center", ncols=2, frameon=False, fontsize=8)


def _draw_intervals(figure: Figure, chart: IntervalChart) -> None:
    axes = figure.add_subplot()
    for place, ((_, colour), (value, low, high), seeds) in enumerate(chart.rows):
        below = place + (0.18 if seeds else 0)
        axes.plot([low, high], [below] * 2, color=colour, linewidth=5, alpha=0.35, solid_capstyle="butt")
        axes.plot(value, below, "D", color=colour)
        heights = place - np.linspace(0.05, 0.3, len(seeds))
        axes.plot(list(seeds.values()), heights, "o", color=colour, markersize=3.5, alpha=0.6)
    if chart.level is not None:
        axes.axvline(chart.level).update(_LEVEL)
    if chart.scale == "share":
        axes.set_xlim(-0.03, 1.03)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    labels = ["\n".join(wrapped(row.pen.label, _half_a_line(figure))) for row in chart.rows]
    _make_room(figure, (max(_most_lines(labels), 2) + 0.6) * len(labels))
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel=chart.x_title, ylim=(len(chart.rows) - 0.5, -0.5))
    axes.grid(axis="x")


def _half_a_line(figure: Figure) -> int:
    return round(_LETTERS_PER_INCH * figure.get_figwidth() / 2)


def _most_lines(labels: list[str]) -> int:
    return 1 + max((label.count("\n") for label in labels), default=0)


def _map_figure(maps: HeatMaps) -> Figure:
    rows, titles = map_rows(maps), period_titles(maps)
    figure = Figure((max(5.5, 1.6 + 1.7 * len(titles)), 0.9 + 1.6 * len(rows)))
    panels = figure.subplots(len(rows), len(titles), sharex=True, sharey=True, squeeze=False)
    extent = (maps.x.low, maps.x.high, maps.y.low, maps.y.high)
    for row, row_panels in zip(rows, panels, strict=True):
        ticks = np.log10(list(row.ticks)).tolist()
        for axes, shades in zip(row_panels, row.shades, strict=True):
            axes.set_facecolor("#f1f3f6")
            image = axes.imshow(shades, row.colour_map, origin="lower", extent=extent, aspect="auto")
            image.set(clim=(ticks[0], ticks[-1]), interpolation="nearest")
        figure.colorbar(image, ax=row_panels, label=row.title, pad=0.01).set_ticks(
            ticks, labels=list(row.ticks.values())
        )
        row_panels[0].set_ylabel(maps.y.name)
    for top, bottom, period in zip(panels[0], panels[-1], titles, strict=True):
        top.set_title(period, fontsize="medium")
        bottom.set_xlabel(maps.x.name)
    if maps.y_down:
        panels[0, 0].invert_yaxis()
    return figure


def _error_figure(maps: ErrorMaps) -> Figure:
    figure = Figure((1.5 + 3.6 * len(maps.panels), 3.6))
    (panels,) = figure.subplots(1, len(maps.panels), sharex=True, sharey=True, squeeze=False)
    extent = (maps.x.low, maps.x.high, maps.y.low, maps.y.high)
    for axes, (name, errors) in zip(panels, maps.panels.items(), strict=True):
        image = axes.imshow(errors, "YlOrRd", origin="lower", extent=extent, aspect="auto", interpolation="nearest")
        image.set_clim(0, maps.largest)
        axes.set(facecolor="#dfe3ea", xlabel=maps.x.name)
        axes.set_title(name, fontsize=9)
    figure.colorbar(image, ax=panels, label="Mean error of the real steps", pad=0.01)
    panels[0].set_ylabel(maps.y.name)
    if maps.y_down:
        panels[0].invert_yaxis()
    return figure
