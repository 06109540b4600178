"""Demonstrations, and pre-training with no reward: `python -m benchmarks.head_starts [--case NAME]...`.

It skips the rows that benchmarks/results/head-starts.csv has already, and redraws their tables.
"""

import logging
import os
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click

import icm
from benchmarks.recipe import SEEDS
from benchmarks.recipe_page import redraw_page
from benchmarks.results import record
from benchmarks.solving import solve
from benchmarks.sparse_tasks import CASES, HEAD_STARTS, PRETRAINING_STEPS, SCRIPTS
from icm.config import load_settings
from icm.runs.settling import check_env_names

TEACHERS_SEED, DEMONSTRATIONS = 100, 5


@cache
def demonstrations(name: str, scratch: Path) -> Path:
    """The first episodes of an agent that the defaults trained, whether or not they succeed."""
    case, teacher = CASES[name], scratch / f"teacher-{name}"
    icm.train(steps=case.steps, seed=TEACHERS_SEED, out=teacher, settings={"env": case.env})
    return _collected(name, scratch, str(teacher), "--episodes", str(DEMONSTRATIONS))


@cache
def scripted(name: str, scratch: Path) -> Path:
    case, script, episodes = SCRIPTS[name]
    return _collected(name, scratch, "--env", case.env["id"], "--policy", script, "--episodes", str(episodes))


def _collected(name: str, scratch: Path, *arguments: str) -> Path:
    collect = ["collect", *arguments, "--dataset", f"{name}-v0"]
    with patch.dict(os.environ, MINARI_DATASETS_PATH=str(scratch)):
        subprocess.run([sys.executable, "-m", "icm", *collect], check=True, capture_output=True)
    return scratch / f"{name}-v0"


def measure(name: str, variant: str, seed: int, scratch: Path) -> dict[str, Any]:
    case = SCRIPTS[name][0] if name in SCRIPTS else CASES[name]
    if variant == "no script":
        head_start = {}
    elif variant != "pre-trained":
        head_start = {"imitation.dataset": (scripted if variant == "script" else demonstrations)(name, scratch)}
    else:
        curious = {"env": case.env, "curiosity.extrinsic_weight": 0}
        folder = scratch / f"pretrained-{name}-{seed}"
        head_start = {"init_from": icm.train(None, PRETRAINING_STEPS, seed, folder, curious).folder}
    values = {"env": case.env, "total_steps": case.steps, "seed": seed} | head_start
    return solve(case, check_env_names(load_settings(values=values)))


@click.command(help=__doc__)
@click.option(
    "--case", "cases", multiple=True, type=click.Choice([*CASES, *SCRIPTS]), help="Default: those of the docs."
)
@click.option("--variant", "variants", multiple=True, type=click.Choice(list(HEAD_STARTS)), help="Default: all.")
def main(cases: tuple[str, ...], variants: tuple[str, ...]) -> None:
    logging.getLogger("icm").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        for variant in variants or HEAD_STARTS:
            for name in cases or HEAD_STARTS[variant]:
                for seed in range(SEEDS):
                    key = {"case": name, "variant": variant, "seed": seed}
                    record("head-starts", key, partial(measure, name, variant, seed, Path(scratch)))
    redraw_page()


if __name__ == "__main__":
    main()
