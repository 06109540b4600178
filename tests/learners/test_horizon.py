"""A run with no budget."""

from types import SimpleNamespace

import pytest

import icm
from icm.learners.horizon import Horizon
from icm.learners.judge import Verdict
from icm.learners.players import Estimate
from icm.learners.shares import Gains
from tests.experience.lines import new_store
from tests.support import cli, outcome, summary

FIELD = "tests.analysis.short_tasks:Field"


def team(success_rate, last_gain, has_gained=True, discoveries=0, score=None):
    verdict = Verdict("replay", 0, 50, 0.0, success_rate, True, False)
    judge = SimpleNamespace(verdict=verdict, knows_success=success_rate is not None)
    return SimpleNamespace(
        judge=judge,
        curious=SimpleNamespace(estimate=lambda step: score),
        followers=[],
        explorer=SimpleNamespace(discoveries=discoveries),
        experience=new_store(),
        gains=Gains(0.0, 1.0, float(has_gained), last_gain=last_gain),
    )


@pytest.mark.parametrize(
    ("state", "step", "planned", "last_step"),
    [
        (team(1.0, 40_000), 50_000, 10**6, 130_000),
        (team(1.0, 40_000), 400_000, 10**6, 500_000),  # solved by small gains, and given room to finish
        (team(1.0, 40_000), 450_000, 500_000, 500_000),
        (team(0.5, 40_000), 50_000, 130_000, 10**6),
        (team(0.5, 700_000), 800_000, 10**6, 2_100_000),
        (team(0.0, 0, discoveries=10**5), 900_000, 10**6, 2_700_000),  # however few the archive still holds
        (team(None, 40_000), 50_000, 10**6, 180_000),
        (team(None, 0, has_gained=False), 50_000, 10**6, 10**6),
    ],
)
def test_the_end_follows_the_last_gain(state, step, planned, last_step):
    assert Horizon().last_step(state, step, planned) == last_step


def test_a_rise_counts_though_a_windfall_dwarfs_it_and_luck_does_not():
    horizon = Horizon()
    # A difference of two such means has a standard error of 0.2. The last is sure, but under a tenth of the rise.
    means = {100_000: 2.0, 200_000: 2.7, 600_000: 7.0, 700_000: 7.7, 800_000: 8.4}
    for step, mean in means.items():
        state = team(None, 0, has_gained=False, score=Estimate(mean, 2.0, 100))
        assert horizon.last_step(state, step, 10**6) == (10**6 if step < 600_000 else 1_800_000)
    assert horizon.reason.startswith("since step 600,000")


def test_a_run_stops_by_itself_says_why_and_resumes_exactly(tmp_path):
    said = cli("train", "--env", FIELD, "--set", "replay.ratio=4", "--out", tmp_path / "whole").stderr
    whole = summary(tmp_path / "whole")
    assert f"It stopped by itself: {whole['stopped_because']}." in said and "the agent succeeds" in said
    assert whole["status"] == "finished" and 50_000 < whole["steps"] < 200_000 and whole["agent"]["success_rate"] == 1

    icm.train(FIELD, out=tmp_path / "parts", settings={"replay.ratio": 4}, callback=lambda update: update.step < 30_000)
    icm.resume(tmp_path / "parts")
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")
    assert icm.resume(tmp_path / "parts", whole["steps"] + 5000).step >= whole["steps"] + 5000
    assert "stopped_because" not in summary(tmp_path / "parts")
