from pathlib import Path
from typing import Any

import click

from icm.cli.options import PATH, resolve_settings, settings_options
from icm.cli.sweep import print_table, ray_options, require_no_failure, run_plan
from icm.system.imports import require_extra
from icm.system.paths import user_path

REPORT = "report.html"


@click.command()
@settings_options
@click.option("--seeds", type=click.IntRange(1), default=10, show_default=True, metavar="N", help="Runs of each.")
@click.option("--out", type=PATH, metavar="DIR", help="The folder for all the runs. Default: a new one in runs/.")
@ray_options
def compare(seeds: int, out: Path | None, address: str | None, cores: int | None, **options: Any) -> None:
    """Find out whether curiosity helps on a task.

    Trains plain PPO and curiosity on the same seeds, and ends with a table, a verdict and a report. Run again with
    the same --out, it finishes what is missing, or adds seeds.
    """
    from icm.sweeps.folder import settings_format_of

    settings = resolve_settings(**options, settings_format=settings_format_of(out and user_path(out)))
    require_extra("ray", "sweep", "`compare`")
    require_extra("plotly", "report", "`compare`")
    from icm.runs.folder import create_folder
    from icm.sweeps.baseline import CURIOUS, PLAIN, against_plain_ppo, group_of

    plan = against_plain_ppo(settings, seeds)
    out = user_path(out) if out else create_folder(None, settings)
    results = run_plan(plan, out, address, cores)
    require_no_failure(results, out)  # a verdict on the survivors alone would flatter whichever side fails more
    from icm.analysis.comparison import compare_groups
    from icm.analysis.report import write_report

    groups: dict[str, list[Path]] = {PLAIN: [], CURIOUS: []}
    for name, run in sorted(results.trials.items()):
        groups[group_of(run.settings)].append(out / name)
    comparison = compare_groups(groups)
    print_table(comparison.table)
    click.echo(f"\n{comparison.verdict}\n")
    write_report([*groups[PLAIN], *groups[CURIOUS]], out / REPORT)
    click.echo(f"The runs are in {out}, and the report is {out / REPORT}")
