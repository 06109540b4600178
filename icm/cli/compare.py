from pathlib import Path
from typing import Any

import click

from icm.cli.options import PATH, resolve_settings, settings_options
from icm.cli.sweep import ray_options
from icm.system.paths import user_path


@click.command()
@settings_options
@click.option("--seeds", type=click.IntRange(1), default=10, show_default=True, metavar="N", help="Runs of each.")
@click.option("--out", type=PATH, metavar="DIR", help="The folder for all the runs. Default: a new one in runs/.")
@ray_options
def compare(
    seeds: int, out: Path | None, address: str | None, cores: int | None, send: tuple[Path, ...], **options: Any
) -> None:
    """Find out whether curiosity helps on a task.

    Trains plain PPO and curiosity on the same seeds, and ends with a table, a verdict and a report. Run again with
    the same --out, it finishes what is missing, or adds seeds.
    """
    from icm.sweeps.folder import settings_format_of

    settings = resolve_settings(**options, settings_format=settings_format_of(out and user_path(out)))
    from icm.analysis.wording import aligned
    from icm.sweeps.baseline import REPORT, run_comparison

    comparison, _, out = run_comparison(settings, None, seeds, out and user_path(out), address, cores, send)
    click.echo(f"{aligned(comparison.table)}\n\n{comparison.verdict}\n")
    click.echo(f"The runs are in {out}, and the report is {out / REPORT}")
