import math
from pathlib import Path
from typing import Any

import click

from icm.cli.options import PATH, require_writable
from icm.errors import InputError
from icm.system.paths import user_path


@click.command()
@click.argument("folders", type=PATH, metavar="DIR...", nargs=-1, required=True)
@click.option("--html", type=PATH, metavar="FILE", help="The page to write. It works offline.")
@click.option(
    "--threshold",
    type=float,
    metavar="RETURN",
    help="The mean return of 100 episodes that counts as solved. Default: env.success_return, else from the runs.",
)
@click.option("--figures", type=PATH, metavar="DIR", help="A folder to save the charts in, for papers.")
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["png", "svg", "pdf"], case_sensitive=False),
    default="png",
    show_default=True,
    help="The file type of --figures.",
)
@click.option("--width", metavar="LENGTH", help="Size --figures for a paper, as in 8.5cm. Default for pdf: 3.25in.")
@click.option("--table", type=PATH, metavar="FILE", help="Write the results table, as .csv, .md or .tex.")
@click.option(
    "--name", "names", nargs=2, multiple=True, metavar="OLD NEW", help="Rename a variant, a setting, a task or an axis."
)
def report(
    folders: tuple[Path, ...], threshold: float | None, names: tuple[tuple[str, str], ...], **options: Any
) -> None:
    """Compare runs on one page, or as figures and a table for a paper.

    Each DIR is a run, a sweep, or any folder with runs beneath it. Runs that differ only in their seed are pooled.
    """
    outputs = {name: user_path(options[name]) for name in ("html", "figures", "table") if options[name]}
    if not outputs:
        raise InputError("Say where the report goes: --html FILE, --figures DIR, --table FILE, or several.")
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(f"--threshold must be a finite return, not {threshold}.")
    for name in outputs.keys() - {"figures"}:
        require_writable(outputs[name])
    from icm.analysis.report import write_report

    options |= outputs
    write_report(list(folders), threshold=threshold, names=dict(names), **options)
    for written in outputs.values():
        click.echo(f"Wrote {written}")
