"""What each chart shows, apart from how it is drawn: the page and the figures for papers both start from here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from icm.analysis.comparison import Comparison
from icm.analysis.results import Result
from icm.analysis.scores import WINDOW, final_return, learning_curve
from icm.analysis.statistics import Estimate, bootstrap_interval, iqm
from icm.analysis.visits import HeatMaps
from icm.analysis.wording import step_count

# Okabe and Ito's colours, which stay apart for colour-blind readers. The baseline is grey.
COLOURS = ("#5f6b7a", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_POINTS = 120
_MOST_SEED_CURVES = 20  # for each group
Curve = tuple[np.ndarray, np.ndarray]  # steps and values


class Pen(NamedTuple):
    label: str
    colour: str


class Line(NamedTuple):
    pen: Pen
    x: np.ndarray
    y: np.ndarray
    style: Literal["solid", "seed", "dotted", "stairs"] = "solid"
    detail: str = ""  # tells the line from the others of its group
    band: np.ndarray | None = None  # [2, points]


class Row(NamedTuple):
    pen: Pen
    estimate: Estimate
    seeds: dict[str, float]


@dataclass(frozen=True)
class LineChart:
    name: str
    title: str
    caption: str
    y_title: str
    lines: list[Line]
    scale: Literal["linear", "log", "share"] = "linear"
    level: float | None = None  # a dashed line
    x_title: str = "Steps"

    @property
    def decades(self) -> tuple[int, int]:
        """The powers of ten between which a logarithmic axis runs."""
        powers = np.log10(np.concatenate([line.y[line.y > 0] for line in self.lines]))
        return (math.floor(powers.min()), math.floor(powers.max()) + 1) if len(powers) else (-1, 0)


@dataclass(frozen=True)
class IntervalChart:
    name: str
    title: str
    caption: str
    x_title: str
    rows: list[Row]
    scale: Literal["linear", "share"] = "linear"
    level: float | None = None


class MapRow(NamedTuple):
    """A heat map for each period, coloured by the logarithm of `values`, between the first and the last tick."""

    title: str
    values: np.ndarray
    colour_map: str
    ticks: dict[float, str]

    @property
    def shades(self) -> np.ndarray:
        return np.log10(self.values.clip(min(self.ticks), max(self.ticks)))


def choose_pens(results: Sequence[Result]) -> dict[Result, Pen]:
    """The baseline, and as many of the best others as colours can tell apart."""
    best = sorted(results[1:], key=lambda result: -result.merit)[: len(COLOURS) - 1]
    shown = [results[0], *(result for result in results if result in best)]
    colours = COLOURS if len(results) > 1 else COLOURS[1:]
    return {result: Pen(result.group.label, colour) for result, colour in zip(shown, colours, strict=False)}


def task_charts(comparison: Comparison, pens: dict[Result, Pen]) -> list[LineChart | IntervalChart]:
    """Those that have something to show."""
    threshold = comparison.threshold.value if comparison.threshold else None
    charts = (
        _learning_curves(pens, threshold),
        _solved_seeds(pens, threshold),
        _final_returns(pens, threshold),
        _improvement(pens, comparison.results[0]),
        _bonus_and_reward(pens),
    )
    return [chart for chart in charts if (chart.lines if isinstance(chart, LineChart) else chart.rows)]


def map_rows(maps: HeatMaps) -> list[MapRow]:
    rows = [MapRow("Share of steps", maps.visits, "viridis", {1e-5: "0.001%", 1e-3: "0.1%", 0.1: "10%"})]
    if maps.curiosity is not None:
        rows.append(MapRow("Curiosity", maps.curiosity, "plasma", {0.1: "0.1x", 1: "mean", 10: "10x"}))
    return rows


def period_titles(maps: HeatMaps) -> list[str]:
    return [f"{step_count(start)} to {step_count(end)}" for start, end in zip([0, *maps.ends], maps.ends, strict=False)]


def seed_lines(logged: Sequence[Curve], pen: Pen) -> list[Line]:
    """A line for each seed that has one, and their interquartile mean as far as they all go."""
    curves = [(steps[known], values[known]) for steps, values in logged if (known := np.isfinite(steps + values)).any()]
    if len(curves) < 2:
        return [Line(pen, *curve) for curve in curves]
    first, last = max(steps[0] for steps, _ in curves), min(steps[-1] for steps, _ in curves)
    lines = [Line(pen, *curve, "seed") for curve in curves[:_MOST_SEED_CURVES]]
    if first <= last:
        grid = np.unique(np.linspace(first, last, _POINTS).round())
        lines.append(Line(pen, grid, iqm(np.stack([np.interp(grid, *curve) for curve in curves], axis=1))))
    return lines


def steps_up_to(last: int) -> np.ndarray:
    return np.linspace(0, last, _POINTS + 1)[1:].round()


def _learning_curves(pens: dict[Result, Pen], threshold: float | None) -> LineChart:
    seeds, summaries = [], []
    for result, pen in pens.items():
        group = result.group
        if not (scored := group.scored_at(group.steps)):
            continue
        steps = steps_up_to(group.steps)
        curves = np.stack([learning_curve(run, steps) for run in scored], axis=1)
        begun = np.isfinite(curves).all(1)
        summaries.append(Line(pen, steps[begun], iqm(curves[begun]), band=bootstrap_interval(iqm, curves[begun])))
        for run in group.runs[:_MOST_SEED_CURVES] if len(group.runs) > 1 else ():
            steps = steps_up_to(run.steps)
            seeds.append(Line(pen, steps, learning_curve(run, steps), "seed", f"seed {run.settings.seed}"))
    caption = (
        f"The mean return of the last {WINDOW} episodes. Thick: the interquartile mean of the seeds, with its 95% "
        "bootstrap interval. Thin: single seeds."
    ) + ("" if threshold is None else " Dashed: the threshold.")
    return LineChart("learning", "Learning curves", caption, "Return", seeds + summaries, level=threshold)


def _solved_seeds(pens: dict[Result, Pen], threshold: float | None) -> LineChart:
    lines = []
    for result, pen in pens.items():
        if threshold is not None and result.final:
            reached = np.sort(result.steps_to_threshold)[: result.solved]
            steps = np.array([0, *reached, max(run.steps for run in result.group.runs)])
            shares = np.array([*range(result.solved + 1), result.solved]) / len(result.group.runs)
            lines.append(Line(pen, steps, shares, "stairs"))
    caption = f"The share of seeds that have reached a return of {threshold or 0:g}. Unsolved seeds keep it below 100%."
    return LineChart("solved", "Steps to the threshold", caption, "Seeds", lines, "share")


def _final_returns(pens: dict[Result, Pen], threshold: float | None) -> IntervalChart:
    rows = []
    for result, pen in pens.items():
        if result.final:
            step = result.group.steps
            seeds = {f"{run.folder.name}, seed {run.settings.seed}": run for run in result.group.scored_at(step)}
            rows.append(Row(pen, result.final, {name: final_return(run, step) for name, run in seeds.items()}))
    caption = "A dot for each seed, above their interquartile mean and its 95% interval."
    return IntervalChart("final", "Final return", caption, "Return", rows, level=threshold)


def _improvement(pens: dict[Result, Pen], baseline: Result) -> IntervalChart:
    rows = [
        Row(pen._replace(label=f"{claim}: {pen.label}"), contest.improvement, {})
        for result, pen in pens.items()
        for claim, contest in (("ends higher", result.final_contest), ("learns faster", result.average_contest))
        if contest
    ]
    caption = f"The chance that a seed beats a seed of {baseline.group.label}, with its 95% interval. 50% is a toss-up."
    return IntervalChart("improvement", "Probability of improvement", caption, "Probability", rows, "share", 0.5)


def _bonus_and_reward(pens: dict[Result, Pen]) -> LineChart:
    lines = []
    for result, pen in pens.items():
        runs = result.group.scored_at(result.group.steps) or result.group.runs
        logs = [run.progress for run in runs if np.isfinite(run.progress["curiosity/bonus_abs_mean"]).any()]
        if logs:
            updates = min(len(log["step"]) for log in logs)
            starts = np.unique(np.linspace(0, updates, _POINTS, endpoint=False).astype(int))
            steps, bonus, reward = (
                np.add.reduceat(np.stack([log[name][:updates] for log in logs], axis=1), starts)
                / np.diff(starts, append=updates)[:, None]
                for name in ("step", "curiosity/bonus_abs_mean", "reward/trained_abs_mean")
            )
            lines.append(Line(pen, steps[:, 0].round(), iqm(bonus), "solid", "bonus"))
            lines.append(Line(pen, steps[:, 0].round(), iqm(reward), "dotted", "reward"))
    caption = (
        "The mean size per step of the clipped bonus (solid) and of the normalised reward (dotted), as the policy "
        "was trained on them. A gap is a size of zero."
    )
    return LineChart("bonus", "Bonus against reward", caption, "Size per step", lines, "log")
