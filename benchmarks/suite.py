"""The defaults beside plain PPO, each for a task's whole budget: `python -m benchmarks.suite [--group NAME]...`.

Runs each case, variant and seed, unless benchmarks/results/suite.csv has that row already, and then redraws the tables
of docs/recipe-results.md. So it can be stopped and started, and several can run side by side.
"""

import logging
import math
import time
from functools import partial
from statistics import fmean
from typing import Any

import click

from benchmarks.off_policy_peers import measure_peer
from benchmarks.recipe_page import redraw_page
from benchmarks.results import read_results, record
from benchmarks.solving import fresh_episodes, play, succeeded, train_and_watch
from benchmarks.sparse_tasks import Case
from benchmarks.suite_groups import CONSTANT, GROUPS, PEER, SEEDS, VARIANTS
from benchmarks.suite_tasks import HOURS, OPEN
from benchmarks.tasks.random_tasks import RandomTask
from icm.config import load_settings
from icm.runs.learner import open_learner
from icm.runs.settling import check_env_names


def measure(name: str, case: Case, variant: str, seed: int) -> dict[str, Any]:
    values = {"env": case.env, "total_steps": case.steps, "seed": seed, "objective": case.objective}
    settings = check_env_names(load_settings(None, VARIANTS[variant], values))
    if variant == PEER:
        return measure_peer(case, settings, _seconds_of_the_defaults(name))
    with open_learner(settings) as learner:
        learner.start()
        began = time.process_time()
        figures: dict[str, Any] = {}
        if name in OPEN and variant in ("defaults", CONSTANT):
            watched = train_and_watch(case, learner, until_solved=variant == CONSTANT)
            figures = {"seconds": watched["seconds"], "solved_at": watched["steps"] if watched["solved"] else math.inf}
        while not (figures or learner.finished):
            learner.update()
        figures = {"steps": learner.progress.step, "seconds": round(time.process_time() - began, 1)} | figures
        if learner.team and learner.team.replay and (plan := learner.team.replay.plan):
            figures |= {"action_repeat": plan.action_repeat, "gamma": plan.gamma, "ratio": plan.ratio}
        if case.scored_by == "exact":
            return figures | {"score": RandomTask(**case.env["kwargs"]).score(learner.agent())}
        if case.scored_by == "training":
            return figures | {"score": learner.progress.success_rate}
        with fresh_episodes(learner.settings) as fresh:
            endings = [play(learner, fresh) for _ in range(case.episodes)]
    if case.mean_return is None:
        return figures | {"score": fmean(succeeded(case, one.episode_return, one.success) for one in endings)}
    return figures | {"score": fmean(one.episode_return for one in endings)}


def _seconds_of_the_defaults(name: str) -> float:
    ours = [row for row in read_results("suite") if (row["case"], row["variant"]) == (name, "defaults")]
    if not ours:
        raise click.ClickException(f"Run the defaults on {name} first: the peer gets as many seconds as they took.")
    return max(float(row["seconds"]) for row in ours)


@click.command(help=__doc__)
@click.option("--group", "groups", multiple=True, type=click.Choice(list(GROUPS)), help="Default: suite.")
@click.option("--case", "cases", multiple=True, help="Default: all of the groups', but those that take hours.")
@click.option("--variant", "variants", multiple=True, type=click.Choice(list(VARIANTS)), help="Default: the first two.")
@click.option("--seeds", type=click.IntRange(1), help="How many, from 0. Default: the group's own number.")
def main(groups: tuple[str, ...], cases: tuple[str, ...], variants: tuple[str, ...], seeds: int | None) -> None:
    logging.getLogger("icm").setLevel(logging.ERROR)
    groups = groups or ("suite",)
    if unknown := set(cases).difference(*(GROUPS[group] for group in groups)):
        raise click.BadParameter(f"{', '.join(unknown)} is not in {' or '.join(groups)}.", param_hint="--case")
    for group in groups:
        for name, case in GROUPS[group].items():
            if name not in cases and (cases or name in HOURS):
                continue
            for variant in variants or list(VARIANTS)[:2]:
                for seed in range(seeds or SEEDS[group]):
                    key = {"group": group, "case": name, "variant": variant, "seed": seed}
                    record("suite", key, partial(measure, name, case, variant, seed))
    redraw_page()


if __name__ == "__main__":
    main()
