import math
from pathlib import Path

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
def report(
    folders: tuple[Path, ...], html: Path | None, threshold: float | None, figures: Path | None, file_format: str
) -> None:
    """Compare runs on one page.

    Each DIR is a run, a sweep, or any folder with runs beneath it. Runs that differ only in their seed are pooled.
    """
    if html is None and figures is None:
        raise InputError("Say where the report goes: --html FILE, --figures DIR, or both.")
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(f"--threshold must be a finite return, not {threshold}.")
    html, figures = html and user_path(html), figures and user_path(figures)
    if html:
        require_writable(html)
    from icm.analysis.report import write_report

    write_report(list(folders), html, threshold=threshold, figures=figures, file_format=file_format)
    for written in filter(None, (html, figures)):
        click.echo(f"Wrote {written}")
