"""Charts of why episodes ended, of the reward's components, and of the logged `info` values."""

import re
from typing import Literal

import numpy as np

from icm.analysis.charts import Curve, LineChart, Pen, seed_lines
from icm.analysis.results import Result
from icm.analysis.runs import BREAKDOWNS, Run

_POINTS = 40
_MOST_CHARTS = 24
_WORDS = {  # title, axis and caption, by the start of a tag
    "end_reason": ("Episodes that ended in {}", "Share", "The share of the episodes that ended in each period."),
    "return": ("Reward component {}", "Total per episode", "Its own total in an episode, before its weight."),
    "info": ("info: {}", "Per episode", "Summed up for each episode as env.info_keys says."),
}


def breakdown_charts(pens: dict[Result, Pen]) -> list[LineChart]:
    runs = [run for result in pens for run in result.group.runs]
    tags = sorted({tag for run in runs for tag in run.progress if tag.startswith(BREAKDOWNS)})
    tags.sort(key=lambda tag: not tag.startswith("return/"))  # many reasons must not crowd these out
    charts = []
    for place, tag in enumerate(tags[:_MOST_CHARTS], 1):
        kind, _, name = tag.partition("/")
        title, y_title, caption = _WORDS[kind]
        lines = [
            line
            for result, pen in pens.items()
            for line in seed_lines([period_means(run, tag) for run in result.group.runs], pen)
        ]
        if place == _MOST_CHARTS < len(tags):
            caption += f" progress.csv has {len(tags) - place} more such columns."
        stem = re.sub(r"[^a-z0-9]+", "-", f"{place}-{tag}")  # it names a file
        scale: Literal["share", "linear"] = "share" if kind == "end_reason" else "linear"
        charts.append(LineChart(f"breakdown-{stem}", title.format(name), caption, y_title, lines, scale))
    return [chart for chart in charts if chart.lines]


def period_means(run: Run, tag: str) -> Curve:
    """Means over periods, in which each update counts for as many episodes as ended in it."""
    steps = run.progress["step"]
    values = run.progress.get(tag, np.full(len(steps), np.nan))
    if tag.startswith(("end_reason/", "ending/")):  # a reason has no column until it first occurs
        shares = [column for name, column in run.progress.items() if name.startswith(tag[: tag.index("/") + 1])]
        values = np.where(np.isfinite([values, *shares]).any(0), np.nan_to_num(values), np.nan)
    ended = np.diff(np.searchsorted(run.episodes["step"], steps, side="right"), prepend=0) * np.isfinite(values)
    period = np.arange(len(steps)) * _POINTS // max(len(steps), 1)
    counts, sums, centres = (np.bincount(period, ended * each) for each in (1, np.nan_to_num(values), steps))
    return (centres[counts > 0] / counts[counts > 0]).round(), sums[counts > 0] / counts[counts > 0]
