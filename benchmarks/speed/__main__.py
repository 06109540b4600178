"""Steps per second on each path that users take, side by side: `python -m benchmarks.speed [PATH]...`."""

from importlib.metadata import version

import click
import torch

from benchmarks.page import redraw_page, speed_table
from benchmarks.results import machine, read_results, write_results
from benchmarks.speed.paths import PHASES, paths
from benchmarks.speed.turns import take_turns


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(paths())))
@click.option("--repeats", default=3, show_default=True)
@click.option("--seconds", default=1.5, show_default=True, help="Least length of a turn.")
@click.option("--save", is_flag=True, help="Replace these paths' rows in benchmarks/results/speed.csv.")
def main(names: tuple[str, ...], repeats: int, seconds: float, save: bool) -> None:
    try:
        peers = ("torch", "stable-baselines3", *(() if names == ("gpu",) else ("sb3-contrib", "sbx-rl", "rltools")))
        print(machine(), *(f"{name} {version(name)}" for name in peers), sep=", ")
    except ModuleNotFoundError as error:
        raise click.ClickException(f"{error.name} is missing. `make speed` installs the peers.") from error
    print("Phases:", " / ".join(PHASES))
    for name in names or [name for name in paths() if name != "gpu" or torch.cuda.is_available()]:
        _, runners, turns = paths()[name]
        rows = [{"path": name} | row for row in take_turns(runners, repeats, turns, seconds)]
        print(f"\n{speed_table(rows, with_phases=True)}", flush=True)
        if save:
            write_results("speed", [row for row in read_results("speed") if row.get("path", name) != name] + rows)
            redraw_page()


if __name__ == "__main__":
    main()
