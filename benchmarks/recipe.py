"""The defaults on sparse tasks: `python -m benchmarks.recipe [--case NAME]... [--variant NAME]...`.

Runs each case under each variant and seed, unless benchmarks/results/recipe.csv has that row already, and then redraws
the tables of docs/recipe-results.md. So it can be stopped and started, and several can run side by side.
"""

import logging
from functools import partial

import click

from benchmarks.recipe_page import redraw_page
from benchmarks.results import record
from benchmarks.solving import final_return, solve
from benchmarks.sparse_tasks import CASES, DENSE, VARIANTS
from icm.config import load_settings
from icm.runs.settling import check_env_names

SEEDS, DENSE_SEEDS = 3, 10


@click.command(help=__doc__)
@click.option("--case", "cases", multiple=True, type=click.Choice([*CASES, *DENSE]), help="Default: all.")
@click.option("--variant", "variants", multiple=True, type=click.Choice(list(VARIANTS)), help="Default: all.")
def main(cases: tuple[str, ...], variants: tuple[str, ...]) -> None:
    logging.getLogger("icm").setLevel(logging.ERROR)
    for variant in variants or VARIANTS:
        preset, changes = VARIANTS[variant]
        for name in cases or (*CASES, *DENSE):
            case, is_dense = (CASES | DENSE)[name], name in DENSE
            if is_dense and variant not in ("defaults", "plain PPO"):
                continue
            for seed in range(DENSE_SEEDS if is_dense else SEEDS):
                values = {"env": case.env, "total_steps": case.steps, "seed": seed}
                settings = check_env_names(load_settings(preset, changes, values))
                measure = partial(final_return, settings) if is_dense else partial(solve, case, settings)
                record(
                    "recipe-dense" if is_dense else "recipe", {"case": name, "variant": variant, "seed": seed}, measure
                )
    redraw_page()


if __name__ == "__main__":
    main()
