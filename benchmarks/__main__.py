"""Run each case of the groups under each variant and seed, and then redraw docs/results.md.

A row that benchmarks/results/GROUP.csv has already is skipped. So it can be stopped and started, and several can run
side by side. With no group, it only redraws the page.
"""

import logging
from functools import partial

import click

from benchmarks.groups import GROUPS
from benchmarks.page import redraw_page
from benchmarks.results import record


@click.command(help=__doc__)
@click.argument("groups", nargs=-1, type=click.Choice(list(GROUPS)))
@click.option("--case", "cases", multiple=True, help="Default: all of the groups'.")
@click.option("--variant", "variants", multiple=True, help="Such as SB3, hard or replay.ratio=32. Default: the usual.")
@click.option("--seed", "seeds", type=click.IntRange(0), multiple=True, help="Default: the first few, from 0.")
@click.option("--again", is_flag=True, help="Replace the rows that are there.")
def main(
    groups: tuple[str, ...], cases: tuple[str, ...], variants: tuple[str, ...], seeds: tuple[int, ...], again: bool
) -> None:
    logging.getLogger("icm").setLevel(logging.ERROR)
    if unknown := set(cases).difference(*(GROUPS[name].cases for name in groups)):
        raise click.BadParameter(f"{', '.join(unknown)} is in none of the groups named.", param_hint="--case")
    for name in groups:
        group = GROUPS[name]
        for title in [title for title in group.cases if title in cases or not cases]:
            for variant in variants or group.variants:
                for seed in seeds or range(group.seeds):
                    key = {"case": title, "variant": variant, "seed": seed}
                    record(name, key, partial(group.measure, group.cases[title], variant, seed), again)
    redraw_page()


if __name__ == "__main__":
    main()
