"""The defaults on sparse tasks: `python -m benchmarks.recipe [--case NAME]... [--variant NAME]...`.

Runs each case under each variant and seed, unless benchmarks/results/recipe.csv has that row already, and then redraws
the tables of docs/recipe-results.md. So it can be stopped and started, and several can run side by side.
"""

import logging
from functools import partial

import click

from benchmarks.recipe_page import redraw_page
from benchmarks.results import record
from benchmarks.solving import solve
from benchmarks.sparse_tasks import CASES, VARIANTS
from icm.config import load_settings
from icm.runs.settling import check_env_names

SEEDS = 3


@click.command(help=__doc__)
@click.option("--case", "cases", multiple=True, type=click.Choice(list(CASES)), help="Default: all.")
@click.option("--variant", "variants", multiple=True, type=click.Choice(list(VARIANTS)), help="Default: all.")
def main(cases: tuple[str, ...], variants: tuple[str, ...]) -> None:
    logging.getLogger("icm").setLevel(logging.ERROR)
    for variant in variants or VARIANTS:
        preset, changes = VARIANTS[variant]
        for name in cases or CASES:
            for seed in range(SEEDS):
                values = {"env": CASES[name].env, "total_steps": CASES[name].steps, "seed": seed}
                settings = check_env_names(load_settings(preset, changes, values))
                record(
                    "recipe", {"case": name, "variant": variant, "seed": seed}, partial(solve, CASES[name], settings)
                )
    redraw_page()


if __name__ == "__main__":
    main()
