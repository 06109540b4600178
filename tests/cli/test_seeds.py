"""`train --seeds`."""

import signal

import pytest

import icm
from icm.system import resources
from tests.analysis.short_tasks import Field
from tests.support import SMALL, SMALL_FLAGS, cli, cli_process, outcome, summary

FIELD = "tests.analysis.short_tasks:Field"


class Flaky(Field):
    def step(self, action):
        raise ValueError("the gearbox fell out")


def test_interrupted_seeds_all_resume(tmp_path):
    flags = "--env", FIELD, *SMALL_FLAGS, "--set", "env.cost=cheap", "--seed", 4, "--out", tmp_path / "all"
    process = cli_process("train", *flags, "--seeds", 3, "--steps", "10M")
    assert any("steps" in line and "left" in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    assert f"resume {tmp_path / 'all'}" in process.communicate()[1] and process.returncode == 130
    runs = sorted((tmp_path / "all").iterdir())
    assert [run.name for run in runs] == ["seed=4", "seed=5", "seed=6"]
    reached = [summary(run) for run in runs if (run / "summary.json").exists()]
    assert {one["status"] for one in reached} == {"interrupted"}

    refused = cli("train", *flags, "--seeds", 2)
    assert refused.exit_code == 2 and "already holds other seeds (seed=4, seed=5, seed=6)" in refused.stderr

    steps = max(one["steps"] for one in reached) + 640
    table = cli("resume", tmp_path / "all", "--steps", steps).stdout.splitlines()
    assert [line.split()[0] for line in table[:7]] == ["Seed", "4", "5", "6", "Median", "Lowest", "Highest"]
    assert {summary(run)["status"] for run in runs} == {"finished"}


def test_a_seed_is_the_run_that_train_gives(tmp_path):
    cli("train", "--env", FIELD, *SMALL_FLAGS, "--steps", 256, "--seed", 7, "--seeds", 1, "--out", tmp_path / "all")
    icm.train(FIELD, 256, 7, tmp_path / "one", SMALL)
    assert outcome(tmp_path / "all/seed=7") == outcome(tmp_path / "one")


def test_a_seed_that_fails_is_named_and_bad_settings_write_nothing(tmp_path):
    result = cli("train", "--env", FIELD, "--set", "env.kwargs.no=1", "--seeds", 2, "--out", tmp_path / "all")
    assert result.exit_code == 2 and not (tmp_path / "all").exists()
    result = cli("train", "--env", "tests.cli.test_seeds:Flaky", "--seeds", 1, "--out", tmp_path / "all")
    assert result.exit_code == 1 and "1 of 1 seeds failed, such as seed=0" in result.stderr
    assert "the gearbox fell out" in result.stderr


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/job", {"job/cpu.max": "max 100000", "cpu.max": "350000 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("3:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "-1", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 8),
        ("3:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 2),
    ],
)
def test_cores_are_those_that_a_container_allows(tmp_path, monkeypatch, groups, files, cores):
    for name, text in (files | {"own": groups}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(resources, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(resources, "GROUPS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert resources.usable_cores() == cores
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert resources.usable_cores() == min(cores, 2)
