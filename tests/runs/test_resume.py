import errno
import json
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import icm
from icm import InputError, RunError
from icm.saving import checkpoints
from icm.saving.folder import locked
from tests.support import SMALL, SMALL_FLAGS, cli, cli_process, outcome, rows, summary
from tests.tiny_envs import Counter, Masked, Sampled, Unseeded

OFTEN = SMALL | {"checkpoint.every_steps": 128}
OVERLAPPED = {"rollout.overlap": True, "curiosity.kind": "rnd"}


def flickering():
    return Sampled(spaces.Box(0, 255, (32, 32), np.uint8), spaces.Discrete(3))


SETUPS = {
    "compiled": ("CartPole-v1", {"curiosity.normalize": "scaled"}),
    "torch": ("Pendulum-v1", {"engine": "torch"}),
    "lstm": ("CartPole-v1", {"policy": {"memory": "lstm", "previous_action": True}, "env.num_envs": 2}),
    "workers": ("MountainCar-v0", {"env": {"num_envs": 2, "subprocesses": True, "frame_stack": 3}}),
    "gru": ("CartPole-v1", {"policy.memory": "gru"}),
    "imitation": ("CartPole-v1", {"exploration.imitation": True, "curiosity.episodic": "places"}),
    "overlap": ("MountainCar-v0", OVERLAPPED | {"env.max_episode_steps": 50, "policy.memory": "gru"}),
    "overlapped pictures": (flickering, OVERLAPPED | {"env.frame_stack": 2, "env.num_envs": 2}),
    "masks": (Masked, {}),
    "dropout": ("CartPole-v1", {"policy.encoder": {"tests.tiny_envs:DropoutEncoder": {"size": 4}}}),
    "mujoco": ("HalfCheetah-v5", {"env.coordinates": ["info.x_position", "obs.0"]}),
}


def stop_at(step):
    return lambda update: update.step < step


def saved_steps(folder):
    return [checkpoints.step_of(path) for path in checkpoints.Checkpoints(folder).paths()]


def board_steps(board):
    return [event.step for event in board.Reload().Tensors("ppo/lr")]


def logged_steps(folder):
    return [int(row["step"]) for row in rows(folder / "progress.csv")]


def assert_logged_once(folder, total=None, steps=None):
    steps = steps or list(range(64, total + 1, 64))
    assert logged_steps(folder) == steps
    assert board_steps(EventAccumulator(str(folder), {"tensors": 0})) == steps


@pytest.fixture
def run(tmp_path):
    """A finished run, with checkpoints at 256, 384 and 512."""
    icm.train(Counter, 512, 0, tmp_path / "run", OFTEN)
    return tmp_path / "run"


@pytest.mark.parametrize("name", SETUPS)
def test_a_stopped_and_moved_run_ends_as_one_left_alone(tmp_path, name):
    env, settings = SETUPS[name]
    icm.train(env, 640, 0, tmp_path / "alone", SMALL | settings)
    icm.train(env, 640, 0, tmp_path / "stopped", SMALL | settings, callback=stop_at(256))
    assert (summary(tmp_path / "stopped")["status"], saved_steps(tmp_path / "stopped")) == ("stopped", [256])
    moved = (tmp_path / "stopped").rename(tmp_path / "moved")
    icm.resume(moved)
    assert outcome(moved) == outcome(tmp_path / "alone")
    assert [path.read_text() for path in moved.glob("visits.csv")] == [
        path.read_text() for path in tmp_path.glob("alone/visits.csv")
    ]


@pytest.fixture(scope="module")
def left_alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    icm.train("CartPole-v1", 12_800, 0, folder, SMALL)
    return folder


@pytest.mark.parametrize(
    ("sent", "every_steps", "code"),
    [(signal.SIGINT, 10**6, 130), (signal.SIGTERM, 10**6, 130), (signal.SIGKILL, 64, -9), (signal.SIGKILL, 10**6, -9)],
)
def test_a_signal_loses_nothing(tmp_path, left_alone, sent, every_steps, code):
    flags = ["--env", "CartPole-v1", "--steps", 12_800, "--set", f"checkpoint.every_steps={every_steps}"]
    process = cli_process("train", *SMALL_FLAGS, *flags, "--out", tmp_path)
    while process.poll() is None and not (
        (tmp_path / "progress.csv").exists() and len(rows(tmp_path / "progress.csv")) > 5
    ):
        time.sleep(0.01)
    process.send_signal(sent)
    _, errors = process.communicate()
    assert process.returncode == code
    if code == 130:
        last_logged = int(rows(tmp_path / "progress.csv")[-1]["step"])
        assert (summary(tmp_path)["status"], saved_steps(tmp_path)) == ("interrupted", [last_logged])
        assert errors.splitlines()[-1].endswith(f"resume {tmp_path}")
    assert cli("resume", tmp_path).exit_code == 0
    assert outcome(tmp_path) == outcome(left_alone)
    assert_logged_once(tmp_path, steps=logged_steps(left_alone))


def test_a_tensorboard_that_is_already_watching_forgets_the_lost_steps(run):
    board = EventAccumulator(str(run), {"tensors": 0})
    assert board_steps(board)[-1] == 512
    for step in (384, 512):
        shutil.rmtree(run / "checkpoints" / f"step-{step:012d}")
    for log in [run / "episodes.csv", *run.glob("events.*")]:
        with log.open("ab") as file:
            file.write(b"51")  # cut short by the crash
    icm.resume(run)
    assert board_steps(board) == list(range(64, 513, 64))
    assert_logged_once(run, 512)
    assert [int(row["step"]) for row in rows(run / "episodes.csv")] == list(range(3, 513, 3))


def test_the_rate_goes_on_from_half_way_and_an_extension_does_not_stay_at_zero(tmp_path):
    icm.train(Counter, 256, 0, tmp_path, SMALL | {"ppo.lr": 1e-3}, callback=stop_at(128))
    icm.resume(tmp_path)
    icm.resume(tmp_path, steps=512)
    rates = [float(row["ppo/lr"]) * 1e3 for row in rows(tmp_path / "progress.csv")]
    assert rates == pytest.approx([1, 0.75, 0.5, 0.25, 0.5, 0.375, 0.25, 0.125])
    assert "total_steps: 512" in (tmp_path / "config.yaml").read_text()
    with pytest.raises(InputError, match="already at step 512"):
        icm.resume(tmp_path, steps=100)


def test_an_episode_that_cannot_be_replayed_is_replaced_with_one_line(tmp_path, caplog):
    icm.train(Unseeded, 256, 0, tmp_path, SMALL, callback=stop_at(128))
    icm.resume(tmp_path)
    assert sum("could not be replayed exactly" in line for line in caplog.messages) == 1
    assert [int(row["step"]) for row in rows(tmp_path / "episodes.csv")][41:43] == [126, 131]


@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
@pytest.mark.parametrize("file", [checkpoints.TENSORS, checkpoints.STATE, checkpoints.MANIFEST])
def test_a_damaged_checkpoint_is_reported_and_the_one_before_is_used(run, caplog, file, damage):
    expected, path = outcome(run), run / "checkpoints" / "step-000000000512" / file
    content = path.read_bytes()
    path.unlink()
    if damage != "remove":
        path.write_bytes(content[:-20] + (bytes([content[-20] ^ 1]) + content[-19:] if damage == "flip" else b""))
    assert icm.load(run).step == 384
    assert "step-000000000512 is damaged" in caplog.text
    icm.resume(run)
    assert (outcome(run), icm.load(run).step) == (expected, 512)


def test_a_newer_format_is_refused_by_name_and_left_alone(run):
    manifest = run / "checkpoints" / "step-000000000512" / checkpoints.MANIFEST
    manifest.write_text(json.dumps({"format_version": 99}))
    before = outcome(run)
    for command in ("resume", "evaluate"):
        result = cli(command, run)
        assert result.exit_code == 2
        assert "format version 99" in result.stderr
    assert (outcome(run), saved_steps(run)) == (before, [512, 384, 256])


def test_the_newest_few_and_the_best_are_kept(tmp_path):
    env = Counter(length=1)

    def spoil(update):
        env.reward = 5.0 if update.step == 64 else 0.0

    icm.train(lambda: env, 768, 0, tmp_path, OFTEN | {"checkpoint.keep": 2}, callback=spoil)
    assert saved_steps(tmp_path) == [768, 640, 128]
    assert icm.load(tmp_path, best=True).step == 128


@pytest.mark.parametrize("where", ["icm.saving.checkpoints.write_atomically", "icm.logs.tables.append"])
def test_a_full_disk_is_named_and_the_run_can_go_on(tmp_path, run, monkeypatch, where):
    def fill_the_disk(update):
        if update.step == 192:
            monkeypatch.setattr(where, lambda path, content: Path("/dev/full").write_bytes(content))

    if not Path("/dev/full").exists():
        pytest.skip("needs /dev/full")
    with pytest.raises(RunError, match="No space left on device") as caught:
        icm.train(Counter, 512, 0, tmp_path / "full", OFTEN, callback=fill_the_disk)
    assert caught.value.__cause__.errno == errno.ENOSPC
    assert icm.load(tmp_path / "full").step >= 128
    monkeypatch.undo()
    icm.resume(tmp_path / "full")
    assert outcome(tmp_path / "full") == outcome(run)


def test_two_processes_cannot_write_one_run(run):
    with locked(run):
        process = cli_process("resume", run, "--steps", 1000)
        _, errors = process.communicate()
    assert (process.returncode, summary(run)["steps"]) == (2, 512)
    assert "Another process" in errors


def test_a_checkpoint_crosses_engines_but_not_networks(run):
    config = run / "config.yaml"
    config.write_text(config.read_text().replace("engine: auto", "engine: torch"))
    assert icm.resume(run, steps=640).step == 640
    assert summary(run)["engine"] == "torch"
    config.write_text(config.read_text().replace("hidden: [16]", "hidden: [8]"))
    with pytest.raises(InputError, match=r"policy\.hidden cannot change"):
        icm.resume(run, steps=1000)


def test_a_factory_without_an_import_path_is_asked_for_again(tmp_path):
    icm.train(lambda: Counter(), 128, 0, tmp_path, SMALL, callback=stop_at(64))
    with pytest.raises(InputError, match="env=factory"):
        icm.resume(tmp_path)
    assert icm.resume(tmp_path, env=Counter).step == 128
