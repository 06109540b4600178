"""The results table as CSV, Markdown or LaTeX. The user's names stay text in each."""

import csv
import io
import math
import re
from collections.abc import Callable
from pathlib import Path

from icm.analysis.comparison import Comparison
from icm.analysis.results import Result
from icm.errors import InputError
from icm.system.spreadsheets import inert

Tasks = dict[str, Comparison]  # by title
_ESTIMATES = ("final_return", "whole_run_return", "p_ends_higher", "p_learns_faster")
_LATEX = {letter: f"\\{letter}" for letter in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # these two would be arguments of the \\ before them
    "*": "{*}",
}


def table_writer(file: Path) -> Callable[[Tasks], str]:
    writers = {".csv": _csv, ".md": _markdown, ".tex": _latex}
    if file.suffix.lower() not in writers:
        raise InputError(f"The table's file must end in .csv, .md or .tex, and {file.name} does not.")
    return writers[file.suffix.lower()]


def _csv(tasks: Tasks) -> str:
    """A number to a cell, for further work. One that is unknown, or was never reached, is empty."""
    estimates = [f"{name}{end}" for name in _ESTIMATES for end in ("", "_low", "_high")]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["task", "setting", "seeds", "steps", *estimates, "threshold", "seeds_reached", "median_steps"])
    for title, comparison in tasks.items():
        for result in comparison.results:
            numbers = [f"{value:.12g}" if math.isfinite(value) else "" for value in _numbers(result, comparison)]
            writer.writerow([inert(title), inert(result.group.label), *numbers])
    return text.getvalue()


def _numbers(result: Result, comparison: Comparison) -> list[float]:
    group, unknown = result.group, [math.nan] * 3
    chances = [contest and contest.improvement for contest in (result.final_contest, result.average_contest)]
    estimates = [value for estimate in (result.final, result.average, *chances) for value in estimate or unknown]
    threshold = comparison.threshold
    reached = [threshold.value, result.solved, result.median_steps] if threshold else unknown
    return [len(group.scored_at(group.steps)), group.steps, *estimates, *reached]


def _markdown(tasks: Tasks) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|#&$~]", r"\\\g<0>", " ".join(text.split()))

    blocks = []
    for title, comparison in tasks.items():
        header, *rows = comparison.table
        lines = [
            list(map(escaped, header)),
            ["---", *["---:"] * (len(header) - 1)],
            *([escaped(name), *rest] for name, *rest in rows),
        ]
        blocks += [f"### {escaped(title)}\n", "".join(f"| {' | '.join(line)} |\n" for line in lines)]
    return "\n".join(blocks)


def _latex(tasks: Tasks) -> str:
    """Bare tabulars, for \\input. They need no package."""

    def escaped(text: str) -> str:
        return "".join(_LATEX.get(letter, letter) for letter in " ".join(text.split()))

    def line(name: str, *figures: str) -> str:
        cells = [re.sub(r"-(?=\d)", "$-$", figure.replace("%", r"\%")) for figure in figures]
        return " & ".join([escaped(name), *cells]) + r" \\"

    blocks = []
    for title, comparison in tasks.items():
        header, *rows = comparison.table
        lines = [rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}"]
        titles = " & ".join(map(escaped, header)) + r" \\"
        lines += [rf"\multicolumn{{{len(header)}}}{{l}}{{{escaped(title)}}} \\", r"\hline", titles, r"\hline"]
        blocks.append("\n".join([*lines, *(line(*row) for row in rows), r"\hline", r"\end{tabular}", ""]))
    return "\n".join(blocks)
