"""Numbers and labels as a reader wants them."""

import math
import textwrap
from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from icm.analysis.statistics import Estimate

MISSING = "-"


def number(value: float) -> str:
    if math.isnan(value):
        return MISSING
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.1f}" if abs(value) >= 10 else f"{value + 0.0:.3g}"


def step_count(steps: float) -> str:
    if math.isinf(steps):
        return "not reached"
    return f"{steps / 1e6:.3g}M" if steps >= 999_500 else f"{steps / 1e3:.3g}k" if steps >= 1e4 else f"{steps:,.0f}"


def printable(text: str) -> str:
    """The user's text, with nothing in it that a terminal would obey."""
    return text if text.isprintable() else repr(text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def with_interval(estimate: "Estimate | None", share: bool = False) -> str:
    if estimate is None:
        return MISSING
    value, low, high = (f"{part:.0%}" if share else number(part) for part in estimate)
    return value if math.isnan(estimate.low) else f"{value} [{low}, {high}]"


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def html_table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header."""
    tags = ["th", *["td"] * (len(rows) - 1)]
    lines = ["".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) for tag, row in zip(tags, rows, strict=True)]
    return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>"


def wrapped(label: str, letters: int = 30) -> list[str]:
    """A label that fits beside a chart's axis. None of it is dropped, since labels often differ only at the end."""
    return textwrap.wrap(label, letters)
