from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from icm.cli.options import PATH, Command
from icm.cli.reporting import command_line, stdout_to_stderr
from icm.errors import RunError
from icm.system.imports import require_extra
from icm.system.paths import user_path

if TYPE_CHECKING:
    from icm.sweeps.plan import Plan
    from icm.sweeps.running import Results


def ray_options(command: Command) -> Command:
    address = click.option("--address", metavar="HOST:PORT", help="Join this Ray cluster. Default: use this machine.")
    cores = click.option("--cores", type=click.IntRange(1), metavar="N", help="Use at most this many. Default: all.")
    return address(cores(command))


@click.command()
@click.argument("file", type=PATH)
@click.option("--out", type=PATH, metavar="DIR", help="The folder for all the runs. Required, except with --dry-run.")
@ray_options
@click.option("--dry-run", is_flag=True, help="Check the file, list its trials, and run nothing.")
def sweep(file: Path, out: Path | None, address: str | None, cores: int | None, dry_run: bool) -> None:
    """Train many runs at once: seeds times a grid, or a search.

    Run again, it finishes what is missing. FILE is YAML, such as:

    \b
      base: {env: {id: MountainCar-v0}, total_steps: 50k}
      seeds: [0, 1, 2]
      grid: {curiosity.kind: [none, icm]}
    """
    if out is None and not dry_run:
        raise click.UsageError("Missing option '--out'.")
    from icm.sweeps.folder import RESULTS, WINNER, settings_format_of
    from icm.sweeps.listing import list_plan
    from icm.sweeps.reading import read_plan

    with stdout_to_stderr():
        plan = read_plan(user_path(file), settings_format_of(out and user_path(out)))
    if out is None or dry_run:
        click.echo("\n".join(list_plan(plan)))
        return
    out = user_path(out)
    results = run_plan(plan, out, address, cores)
    print_table(results.table)
    click.echo("\n".join(["", *results.notes, f"The runs are in {out}, with a row for each in {RESULTS}"]))
    if plan.search:
        click.echo(f"  Train the winner: {command_line('train', '--config', out / WINNER)}")
    click.echo(f"  Report: {command_line('report', out, '--html', out / 'report.html')}")
    require_no_failure(results, out)


def run_plan(plan: "Plan", out: Path, address: str | None, cores: int | None) -> "Results":
    for module in ("ray", "optuna") if plan.search else ("ray",):
        require_extra(module, "sweep", f"`{click.get_current_context().info_name}`")
    from icm.sweeps.running import run_sweep

    try:
        return run_sweep(plan, out, address, cores)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"Finished trials are kept. Run it again with --out {out} to do the rest.") from None


def require_no_failure(results: "Results", out: Path) -> None:
    failed = {name: run.outcome for name, run in results.trials.items() if run.outcome.status == "failed"}
    if failed:
        name, outcome = next(iter(failed.items()))
        cause = " ".join(str(outcome.error).split())
        raise RunError(
            f"{len(failed)} of {len(results.trials)} trials failed, such as {name}: {cause}\n"
            f"See {out / 'results.csv'}. Run it again with --out {out} to retry only those."
        )


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
