"""With the real clients, on local storage."""

import os
import sys
import threading

import pytest

import icm
from icm.logs import trackers
from tests.support import SMALL, cli, outcome, rows, summary
from tests.tiny_envs import Remote


@pytest.fixture(autouse=True)
def local(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("MLFLOW_", "WANDB_"))]:
        monkeypatch.delenv(name)
    folders = {f"WANDB_{name}_DIR": tmp_path / "wandb" for name in ("CONFIG", "CACHE", "DATA")}
    variables = {"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db", "MLFLOW_DISABLE_TELEMETRY": "true"}
    for name, value in (variables | folders | {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}).items():
        monkeypatch.setenv(name, str(value))


def train(folder, names, **options):
    return icm.train("CartPole-v1", 256, 0, folder, SMALL | {"trackers": names, "label": "mine"}, **options)


def logged(folder, tag):
    return [(int(row["step"]), pytest.approx(float(row[tag]))) for row in rows(folder / "progress.csv")]


def test_mlflow_has_one_entry_with_each_step_once(tmp_path):
    from mlflow import MlflowClient

    train(tmp_path / "run", ["mlflow"])
    icm.resume(tmp_path / "run", 384)
    (tmp_path / "run/checkpoints/step-000000000384").rename(tmp_path / "lost")  # as after a kill
    icm.resume(tmp_path / "run", 512)
    client = MlflowClient()
    (entry,) = client.search_runs([client.get_experiment_by_name("icm").experiment_id])
    assert (entry.info.run_name, entry.info.status) == ("CartPole-v1, mine, seed 0", "FINISHED")
    assert (entry.data.params["ppo.epochs"], entry.data.tags["resumed.total_steps"]) == ("2", "512")
    history = client.get_metric_history(entry.info.run_id, "ppo/entropy")
    assert sorted((one.step, one.value) for one in history)[:4] == logged(tmp_path / "run", "ppo/entropy")[:4]
    assert sorted(one.step for one in history) == list(range(64, 513, 64))


def test_mlflow_takes_an_experiments_id_and_outlives_a_deleted_one(tmp_path, monkeypatch):
    from mlflow import MlflowClient

    client = MlflowClient()
    client.delete_experiment(client.create_experiment("icm"))
    secret = {"trackers": ["mlflow"], "env.kwargs.token": "t0ken"}
    icm.train(Remote, 64, 0, tmp_path / "after", SMALL | secret)
    (entry,) = client.search_runs([client.get_experiment_by_name("icm-2").experiment_id])
    assert entry.data.params["env.kwargs"] == "{'token': '<hidden>'}"
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", chosen := client.create_experiment("chosen"))
    train(tmp_path / "by id", ["mlflow"])
    assert len(client.search_runs([chosen])) == 1


def test_wandb_gets_no_secret_from_the_settings_or_the_command_line(tmp_path, monkeypatch):
    import wandb

    monkeypatch.setattr(sys, "argv", ["icm", "train", "--set", "env.kwargs.token=t0ken"])
    try:
        icm.train(Remote, 64, 0, tmp_path / "run", SMALL | {"trackers": ["wandb"], "env.kwargs.token": "t0ken"})
    finally:
        wandb.teardown()
    written = b"".join(file.read_bytes() for file in tmp_path.glob("run/wandb/**/*") if file.is_file())
    assert b"<hidden>" in written and b"t0ken" not in written


def wandb_records(file):
    """The records of an offline run: after a header, each has a checksum, a length and a type, in 32 kB blocks."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, place, pending = file.read_bytes(), 7, b""
    while place + 7 <= len(content):
        length, kind = int.from_bytes(content[place + 4 : place + 6], "little"), content[place + 6]
        pending, place = pending + content[place + 7 : place + 7 + length], place + 7 + length
        place += -place % 32768 if -place % 32768 < 7 else 0
        if kind in (1, 4):  # a whole record, or the last piece of one
            yield Record.FromString(pending)
            pending = b""


def test_wandb_gets_the_scalars_under_one_id(tmp_path, caplog):
    import wandb

    try:
        train(tmp_path / "run", ["wandb"], callback=lambda update: update.step < 128)
        icm.resume(tmp_path / "run")
    finally:
        wandb.teardown()
    records = [one for file in sorted(tmp_path.glob("run/wandb/offline-*/*.wandb")) for one in wandb_records(file)]
    assert {one.run.run_id for one in records if one.HasField("run")} == {(tmp_path / "run/wandb.id").read_text()}
    history = [
        (one.history.step.num, float(item.value_json))
        for one in records
        for item in one.history.item
        if (item.key or "/".join(item.nested_key)) == "ppo/entropy"
    ]
    assert history == logged(tmp_path / "run", "ppo/entropy") and "failed" not in caplog.text
    assert "ppo.epochs" in {item.key or item.nested_key[0] for one in records for item in one.config.update}


def test_one_that_fails_or_hangs_changes_nothing(tmp_path, monkeypatch, caplog):
    released = threading.Event()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonsense://here")
    monkeypatch.setitem(trackers.CLIENTS, "wandb", lambda entry: released.wait())
    monkeypatch.setattr(trackers, "SECONDS_TO_FINISH", 1)
    import mlflow  # noqa: F401  (so that its import is not what takes the time)

    train(tmp_path / "tracked", ["mlflow", "wandb"])
    train(tmp_path / "alone", [])
    assert "mlflow has failed, and training goes on" in caplog.text and "wandb does not answer" in caplog.text
    assert outcome(tmp_path / "tracked") == outcome(tmp_path / "alone")
    assert summary(tmp_path / "tracked")["status"] == "finished"


def test_a_missing_extra_is_named_before_the_run_starts(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    result = cli("train", "--set", "trackers=wandb", "--out", tmp_path / "run")
    assert result.exit_code == 2 and "needs the 'wandb' extra" in result.stderr and not (tmp_path / "run").exists()
