import json

import pytest

from benchmarks.sparse_tasks import CASES, DENSE, SB3_CASES
from benchmarks.suite_tasks import HOURS, OPEN, SEALED
from icm.config import load_settings


def task_of(case):
    return case.env["id"], json.dumps(case.env.get("kwargs", {}), sort_keys=True)


@pytest.mark.parametrize("name", OPEN | SEALED)
def test_the_settings_load(name):
    case = (OPEN | SEALED)[name]
    assert load_settings(values={"env": case.env, "total_steps": case.steps}).env.id == case.env["id"]


def test_twelve_tasks_are_sealed_and_used_nowhere_else():
    sealed = {task_of(case) for case in SEALED.values()}
    others = {task_of(case) for cases in (OPEN, CASES, DENSE, SB3_CASES) for case in cases.values()}
    assert len(sealed) == len(SEALED) == 12
    assert sealed.isdisjoint(others)
    assert SEALED.keys().isdisjoint(OPEN)


def test_the_long_tasks_are_open_ones():
    assert set(HOURS) <= OPEN.keys()
