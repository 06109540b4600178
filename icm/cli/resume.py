from functools import partial
from pathlib import Path

import click

from icm.cli.options import PATH, trust_option


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
@click.option("--steps", metavar="TOTAL", help="A new total, to extend the run.")
@trust_option
def resume(folder: Path, steps: str | None, trust: bool) -> None:
    """Continue a run from its newest whole checkpoint."""
    from icm.api import resume_run
    from icm.cli.progress import run_with_display

    run_with_display(partial(resume_run, folder, steps, None, trust=trust))
