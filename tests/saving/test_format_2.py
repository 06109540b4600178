"""What release 8df4e6a saved. The folders are never made again."""

import json
import shutil

import numpy as np
import pytest

import icm
from icm.config import SettingsDraft, load_settings
from icm.envs.making import make_env
from icm.runs.learner import open_learner
from icm.saving.checkpoints import Checkpoints
from icm.saving.folder import read_settings
from tests.saving.test_formats import SAVED, weights_of
from tests.support import cli, cli_process, outcome, rows, summary

UNFINISHED = ["default", "reading", "dense", "goals", "ram", "hard", "hard-fixed", "demonstrations"]


def copied(tmp_path, name):
    folder = shutil.copytree(SAVED / f"format-2-{name}", tmp_path / name)
    return folder, json.loads((folder / "expected.json").read_text())


def actions_of(agent, settings):
    env, actions = agent.prepare(make_env(settings.env)), []
    obs, _ = env.reset(seed=7)
    for _ in range(40):
        actions.append(agent.act(obs))
        obs, _, *flags, _ = env.step(actions[-1])
        if any(flags):
            obs, _ = env.reset(seed=8)
            agent.reset()
    return np.array(actions)


@pytest.mark.parametrize("name", [*UNFINISHED, "solved", "classic", "plain"])
def test_a_run_plays_the_same_actions(tmp_path, name):
    folder, expected = copied(tmp_path, name)
    agent = icm.load(folder, trust=True)
    np.testing.assert_allclose(actions_of(agent, read_settings(folder)), expected["actions"], atol=1e-4)
    assert icm.evaluate(agent, 3, stochastic=True).returns == pytest.approx(expected["returns"], rel=1e-3)


@pytest.mark.parametrize(("file", "name"), [("agent", "solved"), ("ram-agent", "ram")])
def test_an_agent_file_plays_the_same_actions_and_keeps_its_curiosity(tmp_path, monkeypatch, file, name):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    (folder, expected), path = copied(tmp_path, name), SAVED / f"format-2-{file}.safetensors"
    assert actions_of(icm.load(path), read_settings(folder)).tolist() == expected["actions"]
    assert cli("collect", path, "--trust", "--episodes", 1, "--dataset", "again").exit_code == 0


@pytest.mark.parametrize("name", UNFINISHED)
def test_a_run_resumes_under_the_new_method(tmp_path, name):
    folder, expected = copied(tmp_path, name)
    episodes = rows(folder / "episodes.csv")
    agent = icm.resume(folder, trust=True)
    assert agent.step >= read_settings(folder).total_steps > expected["step"]
    assert summary(folder)["status"] == "finished" and "share/curious" in rows(folder / "progress.csv")[-1]
    assert [row["return"] for row in rows(folder / "episodes.csv")[: len(episodes)]] == [
        row["return"] for row in episodes
    ]
    assert name not in ("default", "demonstrations") or icm.evaluate(agent, 1).success_rate == 1


def test_its_routes_and_successes_move_into_the_store_and_survive_another_stop(tmp_path):
    folder, expected = copied(tmp_path, "default")
    with open_learner(read_settings(folder)) as learner:
        learner.restore(Checkpoints(folder).load()[1])
    archive, code = learner.team.explorer.archive, make_env(learner.settings.env).unwrapped.code.tolist()
    routes = sorted((archive.route_to(cell).actions[:, 0].tolist() for cell in range(len(archive))), key=len)
    assert routes == [code[:steps] for steps in range(12)]
    assert learner.experience.steps.take("action", learner.team.best.leading()[0].rows)[:, 0].tolist() == code
    twice = shutil.copytree(folder, tmp_path / "twice")
    icm.resume(folder, trust=True)
    icm.resume(twice, trust=True, callback=lambda update: update.step < expected["step"] + 2000)
    icm.resume(twice)
    assert outcome(twice) == outcome(folder)


@pytest.mark.parametrize("name", ["classic", "plain"])
def test_classic_and_plain_ppo_learn_as_released(tmp_path, name):
    folder, expected = copied(tmp_path, name)
    for agent in (icm.train(config=folder / "config.yaml", out=tmp_path / "again"), icm.resume(folder)):
        assert weights_of(agent) == pytest.approx(expected["final_weights"], abs=1e-5)


def test_a_run_whose_bonus_has_no_model_can_be_started_from(tmp_path, caplog):
    folder, _ = copied(tmp_path, "ram")
    settings = {"init_from": str(folder), "rollout.num_steps": 64, "env.num_envs": 1}
    agent = icm.train(None, 64, 0, tmp_path / "new", settings, config=folder / "config.yaml", trust=True)
    assert agent.step == 64 and "a fresh one is used" in caplog.text


@pytest.mark.parametrize(("name", "preset"), [("classic", "classic"), ("default", "icm-alone")])
def test_a_presets_run_still_matches_that_preset(tmp_path, name, preset):
    """Or a sweep that has such a trial could not go on."""
    folder, _ = copied(tmp_path, name)
    saved = (folder / "config.yaml").read_text()
    for switch in ("returning", "backward_starts", "imitation", "hindsight"):
        saved = saved.replace(f"{switch}: auto", f"{switch}: false")
    (folder / "config.yaml").write_text(saved)
    (planned := SettingsDraft(2)).merge_file(preset)
    assert read_settings(folder).replay == planned.resolve().replay


def test_a_run_with_a_vector_reward_loses_the_switches_that_need_a_single_one(tmp_path):
    folder, _ = copied(tmp_path, "hard")
    assert read_settings(folder).exploration.imitation is True
    saved = (folder / "config.yaml").read_text()
    (folder / "config.yaml").write_text(saved.replace("reward_weights: []", "reward_weights: [0.9, 0.1]"))
    assert read_settings(folder).exploration.imitation is False
    assert load_settings(folder / "config.yaml", ["exploration.imitation=true"]).exploration.imitation is True


def test_a_dataset_is_learned_from(tmp_path):
    settings = {"env.kwargs.length": 6, "imitation.dataset": SAVED / "format-2-dataset", "rollout.num_steps": 256}
    assert icm.evaluate(icm.train("tests.exploration.tasks:Lock", 768, 0, tmp_path, settings), 1).success_rate == 1


def test_an_unfinished_sweep_is_finished(tmp_path):
    folder, expected = copied(tmp_path, "grid")
    kept = (folder / "seed=0/summary.json").read_text()
    process = cli_process("sweep", folder / "sweep.yaml", "--out", folder, "--cores", 1)
    _, errors = process.communicate()
    assert process.returncode == 0, errors
    assert len(rows(folder / "results.csv")) == 2 and (folder / "seed=0/summary.json").read_text() == kept
    assert read_settings(folder / expected["missing"]).exploration.memory_mb == 64
