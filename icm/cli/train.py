from functools import partial
from pathlib import Path
from typing import Any

import click

from icm.cli.options import Flags, cluster_options, opener_for, out_option, resolve_settings, settings_options
from icm.system.imports import garbage_kept
from icm.system.paths import user_path

SOLVED = 0.9
STEPS_TO_SOLVE, STEPS_IN_TIME = 10**7, 10**10
MOST_SEEDS = 1000


@click.command()
@settings_options
@out_option
@click.option("--until-solved", is_flag=True, help="End once the deterministic policy succeeds 90% of the time.")
@click.option("--time", metavar="SPAN", help="End after this long, such as 90s, 10m or 2h. It can be resumed.")
@click.option("--demos", metavar="NAME", help="A Minari dataset of episodes to learn from: its id, or its folder.")
@click.option(
    "--seeds", type=click.IntRange(1, MOST_SEEDS), metavar="N", help="Train N runs side by side, from --seed up."
)
@cluster_options
def train(
    out: Path | None, until_solved: bool, time: str | None, demos: str | None, seeds: int | None, **options: Any
) -> None:
    """Train an agent.

    Defaults, then --config, then flags. With no options it solves MountainCar-v0.
    """
    address, send = options.pop("address"), options.pop("send")
    if seeds and address:
        raise click.UsageError("--seeds is for this machine. On a cluster, use `sweep`.")
    flags: Flags = [
        ("--until-solved", "stop.success_rate", SOLVED if until_solved else None),
        ("--time", "stop.seconds", time),
        ("--demos", "imitation.dataset", demos),
    ]
    # Unless something sets the number of steps, it should not end the run first.
    steps = STEPS_IN_TIME if time else STEPS_TO_SOLVE if until_solved else None
    with garbage_kept():
        settings = resolve_settings(**options, flags=flags, steps_if_unset=steps, may_end_itself=True)
        from icm.api import start_run
        from icm.cli.progress import run_with_display

    if seeds:
        from icm.cli.seeds import train_seeds

        train_seeds(settings, seeds, out and user_path(out))
        return
    run_with_display(partial(start_run, settings, out and user_path(out), None, opener=opener_for(address, send)))
