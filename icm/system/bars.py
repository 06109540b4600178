"""Progress bars for a terminal."""

import sys

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column


def terminal_bars(transient: bool) -> Progress:
    """Each has a line of text. They are drawn when they are updated with `refresh`, and only on a terminal."""
    text = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True))
    console, is_live = Console(stderr=True), sys.stderr.isatty()
    return Progress(
        BarColumn(None), text, console=console, auto_refresh=False, transient=transient, disable=not is_live
    )
