import json
import logging

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks import __main__ as runner
from benchmarks import results
from benchmarks.cases import DENSE, IN_SB3, SPARSE
from benchmarks.measures.games import crafter_score
from benchmarks.suite import OPEN, SEALED
from icm.config import load_settings


def task_of(case):
    return case.env["id"], json.dumps(case.env.get("kwargs", {}), sort_keys=True)


@pytest.mark.parametrize("name", OPEN | SEALED)
def test_the_settings_load(name):
    case = (OPEN | SEALED)[name]
    assert load_settings(values={"env": case.env, "total_steps": case.steps}).env.id == case.env["id"]


def test_twelve_tasks_are_sealed_and_used_nowhere_else():
    sealed = {task_of(case) for case in SEALED.values()}
    others = {task_of(case) for cases in (OPEN, SPARSE, DENSE, IN_SB3) for case in cases.values()}
    assert len(sealed) == len(SEALED) == 12
    assert sealed.isdisjoint(others)
    assert SEALED.keys().isdisjoint(OPEN)


def test_crafters_score_is_a_geometric_mean_in_percent():
    assert crafter_score(np.array([0.99, 0.0])) == pytest.approx(9)


def test_the_runner_records_a_row_once_and_replaces_it_when_asked(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "FOLDER", tmp_path)
    monkeypatch.setattr(runner, "redraw_page", lambda: None)
    command = ["rewards", "--case", "Gamble", "--variant", "plain PPO", "--seed", "3"]
    outputs = [CliRunner().invoke(runner.main, command + more).output for more in ([], [], ["--again"])]
    logging.getLogger("icm").setLevel(logging.NOTSET)
    (row,) = results.read_results("rewards")
    assert [bool(output) for output in outputs] == [True, False, True]
    assert (row["case"], row["seed"], row["steps"]) == ("Gamble", "3", "10240")
