import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from icm.config.presets import presets
from tests.support import ROOT, SMALL_FLAGS, cli, cli_process, outcome, rows, summary

TAGS = {
    *("episode/return", "episode/length", "time/steps_per_second", "time/collect_seconds"),
    *(f"curiosity/{name}" for name in ("bonus_mean", "forward_loss", "inverse_loss", "inverse_accuracy")),
    *(f"ppo/{name}" for name in ("policy_loss", "value_loss", "entropy", "approx_kl", "lr", "explained_variance")),
    *("ppo/clip_fraction", "curiosity/bonus_clip_fraction"),
}


def train(*flags):
    return cli("train", "--env", "CartPole-v1", "--steps", 200, *SMALL_FLAGS, *flags)


def test_train_fills_a_new_folder_and_says_where(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = train("--set", "env.success_return=20")
    (folder,) = Path("runs").iterdir()
    assert result.exit_code == 0
    assert f"tensorboard --logdir {folder}" in result.stdout
    assert re.search(r"256/256 steps +\S+/s +return [\d.]+ +success \d+% +bonus [\d.]+ +0:00:00 left", result.stderr)
    episodes, progress = rows(folder / "episodes.csv"), rows(folder / "progress.csv")
    assert list(episodes[0]) == ["step", "env", "return", "intrinsic_return", "length", "success"]
    assert all(
        row["return"] == row["length"] and row["success"] == str(int(int(row["return"]) >= 20)) for row in episodes
    )
    tags = sorted(EventAccumulator(str(folder)).Reload().Tags()["scalars"])
    assert tags[:2] == ["0_overview/1_success_rate", "0_overview/2_return"]
    assert {"step", *(tag for tag in tags if not tag.startswith("0_overview/"))} == set(progress[0]) > TAGS
    assert summary(folder).items() >= {"status": "finished", "steps": 256, "episodes": len(episodes)}.items()


def test_a_runs_config_repeats_it_and_its_folder_is_never_overwritten(tmp_path):
    train("--seed", 3, "--out", tmp_path / "first")
    cli("train", "--config", tmp_path / "first/config.yaml", "--out", tmp_path / "second")
    refused = train("--out", tmp_path / "first")
    assert (refused.exit_code, "already holds a run" in refused.stderr) == (2, True)
    assert outcome(tmp_path / "first") == outcome(tmp_path / "second")


def test_config_stacks_the_preset_and_flags():
    text = cli("config", "--config", "deepsea", "--env", "frozenlake", "--steps", "1.5M", "--set", "ppo.lr=1e-5").stdout
    for line in ("  id: FrozenLake-v1", "  kind: icm", "total_steps: 1500000", "  lr: 1.0e-05"):
        assert line in text.splitlines()
    assert [line.split()[0] for line in cli("config", "--list").stdout.splitlines()] == list(presets())


@pytest.mark.parametrize(
    "arguments",
    [
        ["train", "--set", "ppo.lrr=1"],
        ["train", "--steps", "many"],
        ["train", "--config", "nowhere.yaml"],
        ["train", "--set", "device=cuda:99"],
        ["train", "--step", "1"],
        ["config", "--env", "CartPol-v1"],
        ["resume", "nowhere"],
        ["resume", "x" * 300],
        ["evaluate", "."],
        ["export", ".", "--onnx", "no/such/folder.onnx"],
    ],
    ids=lambda arguments: " ".join(arguments)[:40],
)
def test_wrong_input_is_one_line_and_exit_code_2(tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    result = cli(*arguments)
    assert (result.exit_code, len(result.stderr.splitlines()), result.stdout) == (2, 1, "")
    assert list(tmp_path.iterdir()) == []


def test_a_failing_environment_shows_its_own_frames_and_debug_shows_ours(tmp_path):
    flags = ["--env", "tests.tiny_envs:Faulty", "--set", "env.kwargs.fault=raise"]
    plain, debug = train(*flags, "--out", tmp_path / "a"), train(*flags, "--out", tmp_path / "b", "--debug")
    assert plain.exit_code == debug.exit_code == 1
    assert "in look_up_the_map" in plain.stderr
    assert "At step 100" in plain.stderr.splitlines()[-1]
    assert ("collector.py" in plain.stderr, "collector.py" in debug.stderr) == (False, True)


def test_json_is_alone_on_stdout_even_if_the_environment_prints(tmp_path):
    train("--env", "tests.tiny_envs:Chatty", "--out", tmp_path)
    output, errors = cli_process("evaluate", tmp_path, "--episodes", 2, "--json").communicate()
    assert (
        json.loads(output).items() >= {"episodes": 2, "mean_return": 3, "success_rate": None, "returns": [3, 3]}.items()
    )
    assert {"from Python", "from C"} <= set(errors.splitlines())
    assert "with stochastic actions" in cli("evaluate", tmp_path, "--stochastic").stdout


def test_help_imports_neither_torch_nor_numba():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", ROOT / "main.py", "train", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"click", "torch", "numba", "ray"} == {"click"}


@pytest.mark.parametrize(
    ("env", "phrases"),
    [
        ("Taxi-v4", ["one-hot (500 wide)", "masked by", "compiled", "steps/s"]),
        ("MiniGrid-DoorKey-5x5-v0", ["image: MultiDiscrete (7, 7, 3)", "mission: MissionSpace, left out", "compiled"]),
        ("Pendulum-v1", ["vector of 3, normalised", "Gaussian"]),
    ],
)
def test_check_describes_a_sound_environment(env, phrases):
    result = cli("check", "--env", env)
    assert result.exit_code == 0
    assert [phrase for phrase in [*phrases, "No faults"] if phrase not in result.stdout] == []


@pytest.mark.parametrize(
    ("name", "setting", "fault"),
    [
        ("OutOfBounds", "seed=0", "outside its space: index 0 holds 3"),
        ("FarFromZero", "seed=0", "loses its changes"),
        ("Unseeded", "seed=0", "seed is ignored"),
        ("UnseededLayout", "seed=0", "seed is ignored"),
        ("OldReset", "seed=0", "old Gym API"),
        ("OldStep", "seed=0", "old Gym API"),
        ("Counter", "env.kwargs.length=-1", "No episode ended"),
        ("Faulty", "env.kwargs.fault=raise", "look_up_the_map"),
        ("Huge", "rollout.num_steps=10M", "TB of memory"),
    ],
)
def test_check_finds_the_fault_and_no_other(name, setting, fault):
    result = cli("check", "--env", f"tests.tiny_envs:{name}", "--set", setting)
    assert (result.exit_code, len(re.findall("^Fault", result.stdout, re.MULTILINE))) == (2, 1)
    assert fault in result.stdout
