"""What is made to be shown or passed on holds no token and no password."""

import json

import gymnasium as gym
import pytest

import icm
from icm.config.secret_values import hidden
from icm.runs import recorder
from tests.support import SMALL, cli
from tests.tiny_envs import Remote

KWARGS = {"token": "t0ken", "url": "tcp://me:pa55word@simulator:9"}
QUICK = SMALL | {"engine": "torch", "env.kwargs": KWARGS}


def holders(folder):
    files = [file for file in folder.rglob("*") if file.is_file()]
    return [file.name for file in files if b"t0ken" in file.read_bytes() or b"pa55word" in file.read_bytes()]


def test_only_the_runs_own_config_holds_them_and_only_its_owner_reads_it(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    monkeypatch.setitem(
        gym.registry, "Remote-v0", gym.envs.registration.EnvSpec("Remote-v0", f"{Remote.__module__}:Remote")
    )
    run = icm.train("Remote-v0", 64, 0, tmp_path / "run", QUICK).folder
    assert icm.resume(run, 128).step == 128 and "another task" not in caplog.text
    results = [
        cli("export", run, "--agent", tmp_path / "agent"),
        cli("report", run, "--html", tmp_path / "report.html", "--table", tmp_path / "table.md"),
        cli("collect", run, "--dataset", "remote-v0", "--episodes", 1),
        cli("config", "--config", run / "config.yaml"),
    ]
    assert [result.exit_code for result in results] == [0] * 4
    assert "tcp://me:<hidden>@simulator:9" in results[-1].stdout
    assert holders(tmp_path) == ["config.yaml"] and (run / "config.yaml").stat().st_mode & 0o077 == 0

    refusal = cli("evaluate", tmp_path / "agent")
    assert refusal.exit_code == 2 and "--set env.kwargs.token=..." in refusal.stderr
    supplied = ["--set", "env.kwargs.token=t0ken", "--set", f"env.kwargs.url={KWARGS['url']}"]
    assert json.loads(cli("evaluate", tmp_path / "agent", *supplied, "--json").stdout)["mean_return"] == 3
    assert icm.evaluate(icm.load(tmp_path / "agent", settings={"env.kwargs": KWARGS})).mean_return == 3


def test_a_checkpoint_that_kept_them_exports_none(tmp_path, monkeypatch):
    with monkeypatch.context() as as_earlier_releases:
        as_earlier_releases.setattr(recorder, "without_secrets", lambda settings: settings)
        run = icm.train(Remote, 64, 0, tmp_path / "run", QUICK).folder
    assert cli("export", run, "--agent", tmp_path / "agent").exit_code == 0
    assert "state.json" in holders(tmp_path) and "agent" not in holders(tmp_path)


def test_an_error_that_quotes_one_is_saved_without_it(tmp_path):
    class Failing(Remote):
        def step(self, action):
            raise ConnectionError(KWARGS["url"])

    with pytest.raises(icm.RunError):
        icm.train(Failing, 64, 0, tmp_path, QUICK)
    assert holders(tmp_path) == ["config.yaml"] and "me:<hidden>@" in (tmp_path / "summary.json").read_text()


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ({"apiKey": "x", "db_password": 1234}, {"apiKey": "<hidden>", "db_password": "<hidden>"}),
        ({"auth": ["me", "x"]}, {"auth": ["<hidden>", "<hidden>"]}),
        ({"headers": {"X-Api-Key": "x"}}, {"headers": {"X-Api-Key": "<hidden>"}}),
        ({"url": "https://sim/?level=2&access_token=abc"}, {"url": "https://sim/?level=2&access_token=<hidden>"}),
        ({"dsn": "host=sim password=abc"}, {"dsn": "host=sim password=<hidden>"}),
        ({"key": "9f8e7d6c5b4a39281706"}, {"key": "<hidden>"}),
        ({"login": "hf_abcdefghijklmnopqrstu"}, {"login": "<hidden>"}),
        ({"key": "red", "max_tokens": 9, "tokenizer": "gpt2", "secret_door": "left", "secret": 7}, None),
        ({"url": "http://sim:80/?to=a@b", "has_key": True}, None),
    ],
)
def test_secrets_are_told_from_parts_of_a_task(given, shown):
    assert hidden(given) == (shown or given) == hidden(hidden(given))


@pytest.mark.parametrize(
    "kwargs",
    [
        {"conf": '{"user": "me", "password": "made-up"}'},
        {"header": "X-Api-Key: made-up"},
        {"headers": [["X-Api-Key", "made-up"]]},
        {"args": ["--port", "9", "--token", "made-up"]},
        {"token_value": "made-up"},
        {"key": "a1.made-up.b2c3"},
        {"url": "tcp://me:made-up/too@simulator:9"},
    ],
)
def test_secrets_within_texts_and_lists_are_hidden(kwargs):
    assert "made-up" not in repr(hidden(kwargs)) and "<hidden>" in repr(hidden(kwargs))


def test_what_only_resembles_one_stays():
    kwargs = {"eos_token": ".", "items": ["api_key", "door"], "url": "http://host:80/me@home", "args": ["--size", "9"]}
    assert hidden(kwargs) == kwargs
