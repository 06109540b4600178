"""Short ways to train and to read a run."""

import csv
import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from click.testing import CliRunner

from icm.cli import main
from icm.config import load_settings
from icm.runs.learner import open_learner

ROOT = Path(__file__).parents[1]
ENGINES = ("compiled", "torch")
DEEPSEA_COUNT, DEEPSEA_ICM = (ROOT / "tests" / "configs" / f"deepsea-{name}.yaml" for name in ("count", "icm"))
SMALL = {"rollout.num_steps": 64, "ppo.mini_batch_num": 2, "ppo.epochs": 2, "policy.hidden": [16]}
SMALL_FLAGS = [word for key, value in SMALL.items() for word in ("--set", f"{key}={value}")]


@contextmanager
def trainer_for(env, settings=None, additions=None):
    """A started trainer on an id or a factory, with small settings."""
    named = {"env.id": env} if isinstance(env, str) else {}
    resolved = load_settings(values=SMALL | named | (settings or {}))
    with open_learner(resolved, None if named else env, additions) as trainer:
        trainer.start()
        yield trainer


def cli(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def cli_process(*arguments, **options):
    command = [sys.executable, str(ROOT / "main.py"), *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def outcome(folder):
    """What two equal runs have in common."""
    return summary(folder)["weights_sha256"], (folder / "episodes.csv").read_text()
