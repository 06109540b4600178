"""Resuming a run whose folder was changed by hand."""

import csv
import io
import shutil

import gymnasium as gym
import numpy as np
import pytest

import icm
from icm import InputError
from icm.envs.stepping import episodes
from icm.logs.tables import Table
from icm.saving.checkpoints import MANIFEST, Checkpoints, step_of
from tests.support import SMALL, cli, outcome, rows
from tests.tiny_envs import Counter

QUICK = SMALL | {"engine": "torch", "curiosity.kind": "none"}


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    settings = QUICK | {"env.kwargs": {"length": 4}}
    icm.train(Counter, 128, 0, folder / "whole", settings)
    icm.train(Counter, 128, 0, folder / "half", settings, callback=lambda update: False)
    return folder


@pytest.fixture
def half(made, tmp_path):
    return shutil.copytree(made / "half", tmp_path / "half")


def as_german_excel(text):
    header, *body = csv.reader(io.StringIO(text))
    lines = [["My run"], [], [title.upper() for title in header[::-1]], *(row[::-1] for row in body[::-1]), ["", ""]]
    return "\r\n".join(";".join(line) for line in lines).replace(".", ",")


@pytest.mark.parametrize(("resave", "copies"), [(str.rstrip, 0), (as_german_excel, 2)])
def test_resaved_logs_lose_no_row(made, half, resave, copies):
    for name in ("episodes.csv", "progress.csv"):
        (half / name).write_text(resave((half / name).read_text()), newline="")
    icm.resume(half)
    assert outcome(half) == outcome(made / "whole")
    ours, theirs = (rows(folder / "progress.csv") for folder in (half, made / "whole"))
    assert ours[0].keys() == theirs[0].keys()
    assert [float(row["ppo/entropy"]) for row in ours] == [float(row["ppo/entropy"]) for row in theirs]
    assert len(list(half.glob("*-edited.csv"))) == copies


def test_a_row_torn_at_any_byte_is_dropped_and_a_whole_one_kept(tmp_path):
    kept, later = "step,x\n64,0.5\n", "128,0.25\n"
    for size in range(len(kept) - 1, len(kept + later)):
        (tmp_path / "log.csv").write_text((kept + later)[:size])
        Table(tmp_path / "log.csv", ["step"], 64)
        assert (tmp_path / "log.csv").read_text() == kept


def test_a_number_that_cannot_be_read_stops_the_resume_and_changes_nothing(tmp_path):
    text = "step;x\n10;0.125\n20;0.25\n30;1.234.567\n"  # a spreadsheet took the last for thousands
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(InputError, match=r"line 4: '1\.234\.567' under `x`"):
        Table(tmp_path / "log.csv", ["step", "x"], 64)
    assert (tmp_path / "log.csv").read_text() == text


def test_another_task_gets_a_warning_and_another_rate_does_not(half, caplog):
    edit(half / "config.yaml", "lr: 0.002", "lr: 0.004")
    icm.resume(half)
    assert "another task" not in caplog.text
    edit(half / "config.yaml", "length: 4", "length: 2")
    icm.resume(half, 192, trust=True)
    assert "env.kwargs changed in" in caplog.text and "another task" in caplog.text


@pytest.mark.parametrize("older_manifests", [False, True])
def test_the_best_is_chosen_among_scores_of_one_kind(half, caplog, older_manifests):
    """The training return is 4, and evaluation, cut off after a step, gives 1."""
    edit(half / "config.yaml", "every_steps: null\n  episodes: 10", "every_steps: 64\n  episodes: 1")
    edit(half / "config.yaml", "max_steps: null", "max_steps: 1")
    edit(half / "config.yaml", "keep: 3", "keep: 1")
    icm.resume(half, 192)
    for path in Checkpoints(half).paths() if older_manifests else ():
        edit(path / MANIFEST, "score_kind", "unknown")
    assert icm.load(half, best=True).step == 192
    assert "evaluation changed during this run" in caplog.text
    assert [step_of(path) for path in Checkpoints(half).paths()] == [192, 64]


def test_a_finished_run_without_checkpoints_is_left_alone(made, tmp_path):
    run = shutil.copytree(made / "whole", tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints"))
    before = {path: path.read_bytes() for path in run.glob("[!.]*")}
    result = cli("resume", run)
    assert (result.exit_code, "has finished, but has no whole checkpoint" in result.stderr) == (2, True)
    assert {path: path.read_bytes() for path in run.glob("[!.]*")} == before


def test_an_unfinished_one_starts_again_and_keeps_its_earlier_logs(made, half, caplog):
    shutil.rmtree(half / "checkpoints")
    icm.resume(half)
    assert outcome(half) == outcome(made / "whole")
    assert outcome(half / "earlier-logs") == outcome(made / "half")
    assert "earlier-logs" in caplog.text


def test_an_endless_episode_is_kept_only_up_to_a_size(tmp_path, monkeypatch, caplog):
    class Endless(gym.Env):
        observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Box(-1, 1, (64,))

        def reset(self, *, seed=None, options=None):
            return np.zeros(1, np.float32), {}

        def step(self, action):
            return action[:1], 0.0, False, False, {}

    def kept_steps():
        return len(Checkpoints(tmp_path).load()[1]["collector"]["envs"][0]["actions"])

    monkeypatch.setattr(episodes, "MAX_REPLAY_BYTES", 100 * 64 * 4)
    icm.train(Endless, 64, 0, tmp_path, QUICK)
    assert kept_steps() == 64
    icm.resume(tmp_path, 128, env=Endless)
    assert (kept_steps(), caplog.text.count("fresh episode")) == (0, 0)
    icm.resume(tmp_path, 192, env=Endless)
    assert (kept_steps(), caplog.text.count("too long to be kept for a replay")) == (64, 1)
