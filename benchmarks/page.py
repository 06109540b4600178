"""The tables of docs/results.md, from the recorded rows."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean, geometric_mean, median
from typing import Any

from benchmarks import cases
from benchmarks.cases import Case
from benchmarks.groups import GROUPS
from benchmarks.measures.solving import BY_ITSELF, CONSTANT, DEFAULTS, PEER, PLAIN
from benchmarks.results import read_results
from benchmarks.speed.paths import PHASES, paths
from icm.analysis.wording import counted

PAGE = Path(__file__).parents[1] / "docs" / "results.md"
CHOICES = ("policy.action_repeat", "rollout.gamma", "replay.ratio")
HARD = "hard"  # the preset
UNSOLVED_BUDGETS = 1.5  # what an unsolved run counts as, in a ratio of steps
Text = Callable[[float], str]


class Rows:
    """One group's."""

    def __init__(self, group: str) -> None:
        self.cases, self._usual_seeds = GROUPS[group].cases, GROUPS[group].seeds
        self.runs: dict[tuple[str, str], list[dict[str, str]]] = defaultdict(list)
        for row in sorted(read_results(group), key=lambda row: int(row["seed"])):
            self.runs[row["case"], row["variant"]].append(row)

    def values(self, name: str, variant: str, column: str) -> list[float]:
        return [float(run[column]) for run in self.runs.get((name, variant), []) if run.get(column)]

    def seeds(self, name: str, variant: str, column: str, text: Text) -> str:
        """The median and then each seed, unless they all read alike."""
        values = self.values(name, variant, column)
        each = list(map(text, values))
        if 0 < len(each) < self._usual_seeds:  # or one figure would read as all of them agreeing
            return f"{'/'.join(each)} ({counted(len(each), 'seed')})"
        return f"**{text(median(values))}** ({'/'.join(each)})" if len(set(each)) > 1 else "".join(each[:1])

    def middle(self, name: str, variant: str, column: str, text: Text) -> str:
        values = self.values(name, variant, column)
        return text(median(values)) if values else ""

    def ratio_to_constant(self, name: str) -> float | None:
        most = UNSOLVED_BUDGETS * self.cases[name].steps
        ours, theirs = ([min(steps, most) for steps in self.values(name, v, "solved_at")] for v in (DEFAULTS, CONSTANT))
        return median(ours) / median(theirs) if ours and theirs else None


def _table(header: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    if not lines:
        return "No run is recorded."
    rows = (f"| {' | '.join(line)} |".replace("  ", " ") for line in lines)
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *rows])


def _steps(steps: float) -> str:
    if math.isinf(steps):
        return "never"
    return f"{steps / 1e6:.3g}M" if steps >= 999_500 else f"{steps / 1e3:.0f}k" if steps >= 1000 else f"{steps:.0f}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 3) + 0:.3g}"


def _whole(value: float) -> str:
    return f"{value:,.0f}"


def _duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 0.1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{float(f'{seconds / size:.2g}'):g} {unit}"


def _score_text(case: Case) -> Text:
    return "{:.0%}".format if case.mean_return is None else _number


def _whole_runs(group: str) -> str:
    rows, lines = Rows(group), []
    for name, case in rows.cases.items():
        if not rows.values(name, DEFAULTS, "score"):
            continue
        text, mark = _score_text(case), case.success_rate if case.mean_return is None else case.mean_return
        aim = _steps(case.steps) if math.isinf(mark) else f"{text(mark)} at {_steps(case.steps)}"
        scores = [rows.seeds(name, variant, "score", text) for variant in (DEFAULTS, PLAIN)]
        lines.append([name, aim, scores[0], rows.middle(name, DEFAULTS, "seconds", _whole), scores[1]])
    return _table(["Task", "Mark", "The defaults", "Seconds", "Plain PPO"], lines)


def _beside_hard() -> str:
    rows = Rows("suite")
    lines = [
        [name, rows.seeds(name, HARD, "score", _score_text(case)), rows.middle(name, HARD, "seconds", _whole)]
        for name, case in rows.cases.items()
        if (name, HARD) in rows.runs
    ]
    return _table(["Task", f"`{HARD}`", "Seconds"], lines)


def _without_a_budget() -> str:
    rows, lines = Rows("no-budget"), []
    for name in rows.cases:
        if met := rows.middle(name, BY_ITSELF, "solved_at", _steps):
            ended = f"never: it stopped at {rows.middle(name, BY_ITSELF, 'steps', _steps)}"
            lines.append([name, ended if met == "never" else met, rows.middle(name, BY_ITSELF, "seconds", _whole)])
    return _table(["Task", "Mark met at", "Seconds"], lines)


def _beside_the_peer() -> str:
    """With what each `auto` came to, and after it each value that was set by hand."""
    rows, lines = Rows("suite"), []
    for name, case in rows.cases.items():
        if (name, PEER) not in rows.runs:
            continue
        text = _score_text(case)
        cells = [f"{rows.middle(name, PEER, 'score', text)} at {rows.middle(name, PEER, 'steps', _steps)}"]
        for key in CHOICES:
            tried = {v: median(rows.values(name, v, "score")) for n, v in rows.runs if n == name and v.startswith(key)}
            by_hand = [f"{v.partition('=')[2]}→{text(score)}" for v, score in sorted(tried.items())]
            cells.append(" ".join([f"**{rows.middle(name, DEFAULTS, key.partition('.')[2], _number)}**", *by_hand]))
        lines.append([name, *cells])
    return _table(["Task", "SB3", *(f"`{key}`" for key in CHOICES)], lines)


def _until_solved(group: str, tallied: Sequence[str] = ()) -> str:
    """Of the `tallied` variants, only how many seeds solved it."""
    rows, lines = Rows(group), []
    for name in rows.cases:
        ratio = rows.ratio_to_constant(name)
        if ratio is None and group == "suite":
            continue
        steps = [rows.seeds(name, variant, "solved_at", _steps) for variant in (DEFAULTS, CONSTANT)]
        solved = [str(sum(map(math.isfinite, rows.values(name, variant, "solved_at")))) for variant in tallied]
        seconds = [rows.middle(name, DEFAULTS, "seconds", _whole)] if tallied else []
        lines.append([name, *steps, "" if ratio is None else f"{ratio:.2f}", *seconds, *solved])
    return _table(["Task", "The defaults", "`constant`", "Ratio", *(["Seconds", *tallied] if tallied else [])], lines)


def _mean_ratio() -> str:
    groups = [Rows("suite"), Rows("sparse")]
    ratios = [ratio for rows in groups for name in rows.cases if (ratio := rows.ratio_to_constant(name))]
    if not ratios:
        return ""
    return f"\n\nThe geometric mean of the ratios is **{geometric_mean(ratios):.2f}**, over {len(ratios)} tasks."


def _random_tasks() -> str:
    rows, lines = Rows("random"), []
    for variant in (DEFAULTS, PLAIN):
        scores = [score for name in cases.RANDOM for score in rows.values(name, variant, "score")]
        lines.append(
            [variant, str(sum(score >= 0.9 for score in scores)), f"{fmean(scores):.3f}", f"{min(scores):.2f}"]
        )
    return _table(["Agent", "Tasks with 0.9", "Mean", "Lowest"], lines)


def _listed(group: str, title: str, *columns: tuple[str, str, str, Text]) -> str:
    """Each column is a heading, a variant, a figure and its text."""
    rows = Rows(group)
    lines = [[name, *(rows.seeds(name, *column[1:]) for column in columns)] for name in rows.cases]
    return _table([title, *(column[0] for column in columns)], [line for line in lines if any(line[1:])])


def speed_table(rows: list[dict[str, Any]], with_phases: bool = False) -> str:
    """Medians over the repeats. A ratio is taken within each repeat, and has its range."""
    lines = []
    for path, (title, runners, _) in paths().items():
        own = {name: [row for row in rows if (row["path"], row["runner"]) == (path, name)] for name in runners}
        speeds = {name: [float(r["steps"]) / float(r["seconds"]) for r in runs] for name, runs in own.items() if runs}
        for place, name in enumerate(speeds):
            ratios = [ours / first for ours, first in zip(speeds[name], next(iter(speeds.values())), strict=True)]
            ratio = f"{median(ratios):.3g} ({min(ratios):.3g}-{max(ratios):.3g})" if place else ""
            lines.append(["" if place else title, name, _whole(median(speeds[name])), ratio])
            if with_phases:
                times = ([1e6 * r.get(f"{phase}_seconds", 0) / r["steps"] for r in own[name]] for phase in PHASES)
                lines[-1].append(" / ".join(f"{median(micros):.1f}" for micros in times if any(micros)))
    return _table(["Path", "Runner", "Steps/s", "Ratio", *(["µs a step, by phase"] * with_phases)], lines)


def with_tables(page: str) -> str:
    """`page`, with what lies between each table's two markers written afresh."""
    blocks = {group: _whole_runs(group) for group in ("suite", "sealed", "rewards", "dense")}
    blocks |= {
        HARD: _beside_hard(),
        "peer": _beside_the_peer(),
        "no-budget": _without_a_budget(),
        "random": _random_tasks(),
        "sparse": _until_solved("sparse", ("classic", PLAIN)),
        "constant": _until_solved("suite") + _mean_ratio(),
        "noise": _until_solved("noise"),
        "speed": speed_table(read_results("speed")),
        "coverage": _listed("coverage", "Agent", ("Cells reached", DEFAULTS, "cells", _whole)),
    }
    for group, figure, text in (
        ("head-starts", "solved_at", _steps),
        ("sb3", "solved_at", _steps),
        ("commands", "seconds", _duration),
    ):
        blocks[group] = _listed(group, "Case", *((v.capitalize(), v, figure, text) for v in GROUPS[group].variants))
    score = "Score", DEFAULTS, "score", _number
    blocks["games"] = _listed("games", "Game", score, ("Seconds", DEFAULTS, "seconds", _whole))
    solved = "Solved at", DEFAULTS, "solved_at", _steps
    blocks["clock"] = _listed("clock", "Task", solved, ("Seconds", DEFAULTS, "seconds", _whole))
    blocks["robots"] = _listed("robots", "Preset", score, ("Crashes", DEFAULTS, "crashes", _whole))
    blocks["adapt"] = _listed(
        "adapt",
        "Case",
        ("Real steps", DEFAULTS, "real_steps", _whole),
        ("To 90%", DEFAULTS, "real_steps_to_mark", _whole),
        ("Return", DEFAULTS, "final_return", _number),
    )
    for name, block in blocks.items():
        page = re.sub(rf"(<!-- {name} -->\n).*?(<!-- end -->)", rf"\g<1>{block}\n\g<2>", page, flags=re.DOTALL)
    return page


def redraw_page() -> None:
    PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
