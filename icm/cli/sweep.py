from pathlib import Path

import click

from icm.cli.options import PATH, Command, trust_option
from icm.cli.reporting import stdout_to_stderr
from icm.system.commands import command_line
from icm.system.imports import require_extra
from icm.system.paths import user_path


def ray_options(command: Command) -> Command:
    address = click.option("--address", metavar="HOST:PORT", help="Join this Ray cluster. Default: use this machine.")
    cores = click.option("--cores", type=click.IntRange(1), metavar="N", help="Use at most this many. Default: all.")
    send = click.option("--send", type=PATH, multiple=True, help="A file or folder that trials on the cluster need.")
    return address(send(cores(command)))


@click.command()
@click.argument("file", type=PATH)
@click.option("--out", type=PATH, metavar="DIR", help="The folder for all the runs. Required, except with --dry-run.")
@ray_options
@click.option("--dry-run", is_flag=True, help="Check the file, list its trials, and run nothing.")
@trust_option
def sweep(
    file: Path,
    out: Path | None,
    address: str | None,
    cores: int | None,
    send: tuple[Path, ...],
    dry_run: bool,
    trust: bool,
) -> None:
    """Train many runs at once: seeds times a grid, or a search.

    Run again, it finishes what is missing. FILE is YAML, such as:

    \b
      base: {env: {id: MountainCar-v0}, total_steps: 50k}
      seeds: [0, 1, 2]
      grid: {curiosity.kind: [none, icm]}
    """
    if out is None and not dry_run:
        raise click.UsageError("Missing option '--out'.")
    from icm.sweeps.folder import RESULTS, WINNER
    from icm.sweeps.listing import list_plan
    from icm.sweeps.reading import read_plan

    out = out and user_path(out)
    with stdout_to_stderr():
        plan = read_plan(user_path(file), out, trust)
    if out is None or dry_run:
        click.echo("\n".join(list_plan(plan)))
        return
    for module in ("ray", "optuna") if plan.search else ("ray",):
        require_extra(module, "sweep", "`sweep`")
    from icm.analysis.wording import aligned
    from icm.sweeps.running import require_no_failure, run_sweep

    results = run_sweep(plan, out, address, cores, send)
    click.echo(aligned(results.table))
    click.echo("\n".join(["", *results.notes, f"The runs are in {out}, with a row for each in {RESULTS}"]))
    if plan.search:
        click.echo(f"  Train the winner: {command_line('train', '--config', out / WINNER)}")
    click.echo(f"  Report: {command_line('report', out, '--html', out / 'report.html')}")
    require_no_failure(results, out)
