import shutil

import pytest

import icm
from tests.support import outcome, summary

LOCK = "tests.exploration.tasks:Lock"
QUICK = {"rollout.num_steps": 512, "ppo.epochs": 1, "env.kwargs.length": 4, "checkpoint.every_steps": 1}


def spans(folder, ring):
    return [tuple(map(int, path.stem.split("-")[1:])) for path in sorted(folder.glob(f"experience/{ring}-*"))]


def test_each_row_is_written_once_and_forgotten_rows_are_removed(tmp_path):
    icm.train(LOCK, 6000, 0, tmp_path / "roomy", QUICK)
    firsts, ends = zip(*spans(tmp_path / "roomy", "seen"), strict=True)
    assert firsts == (0, *ends[:-1]) and len(ends) > 3 and ends[-1] > 6000
    icm.train(LOCK, 6000, 0, tmp_path / "tight", QUICK | {"exploration.memory_mb": 0.02, "checkpoint.keep": 1})
    assert sum(end - first for first, end in spans(tmp_path / "tight", "seen")) < 2500


@pytest.mark.parametrize("harm", ["deleted", "damaged"])
def test_a_run_goes_on_without_its_stored_steps_and_says_so(tmp_path, caplog, harm):
    icm.train(LOCK, 6000, 0, tmp_path / "run", QUICK, callback=lambda update: update.step < 3000)
    whole = shutil.copytree(tmp_path / "run", tmp_path / "whole")
    icm.resume(whole)
    assert "missing or damaged" not in caplog.text
    if harm == "deleted":
        shutil.rmtree(tmp_path / "run/experience")
    else:
        file = sorted((tmp_path / "run/experience").glob("steps-*"))[1]
        file.write_bytes(file.read_bytes()[:-1] + b"\x07")
    assert icm.evaluate(icm.resume(tmp_path / "run"), 1).success_rate == 1
    assert "missing or damaged" in caplog.text and summary(tmp_path / "run")["status"] == "finished"
    assert outcome(tmp_path / "run") != outcome(whole)
