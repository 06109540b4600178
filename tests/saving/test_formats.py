"""What older releases saved. The folders in tests/saved_runs were written by them, and are never made again."""

import json
import shutil

import pytest
import torch

import icm
from icm import InputError
from icm.config import Settings, load_settings, settings_to_yaml
from icm.config.formats import FORMAT, defaults_of
from icm.config.keys import all_keys
from icm.config.section import is_section
from icm.config.settings import PPOSettings
from icm.nets.adam import FlatAdam
from icm.saving.folder import read_settings
from tests.support import ROOT, cli_process, rows

SAVED = ROOT / "tests" / "saved_runs"
RUNS = ["dense", "recurrent", "pictures", "imitation", "adapt", "noveld", "table", "unmasked"]


def weights_of(agent):
    return torch.cat([parameter.detach().flatten() for parameter in agent._policy.parameters()]).tolist()


@pytest.mark.parametrize("name", RUNS)
def test_a_run_evaluates_resumes_and_repeats_as_its_release_did(tmp_path, name):
    folder = shutil.copytree(SAVED / f"format-1-{name}", tmp_path / "run")
    expected = json.loads((folder / "expected.json").read_text())
    evaluation = icm.evaluate(folder, 3, stochastic=True, trust=True)
    assert evaluation.returns == pytest.approx(expected["returns"], rel=1e-4)
    assert evaluation.successes == expected["successes"]
    copied = shutil.copy(folder / "config.yaml", tmp_path / "elsewhere.yaml")
    assert read_settings(folder) == load_settings(copied)
    if name == "imitation":  # the clone has taken over from self-imitation
        assert read_settings(folder).exploration.imitation is True
        assert icm.resume(folder, 4000, trust=True).step >= 4000
        assert float(rows(folder / "progress.csv")[-1]["share/clone"]) > 0
        return
    # Fitting a model magnifies another machine's rounding. The other two runs' bonuses have been corrected since.
    rounding = 5e-4 if name in ("adapt", "pictures", "noveld") else 1e-5
    kinds = {"env.obs_kinds": {"obs": "image"}} if name == "table" else {}  # which its checkpoints hold
    again = icm.train(config=copied, out=tmp_path / "again", settings=kinds)
    for agent in (icm.resume(folder, trust=True), again, icm.load(folder)):
        assert weights_of(agent) == pytest.approx(expected["final_weights"], abs=rounding)


@pytest.mark.parametrize(("success_at", "expected"), [("auto", "last"), ("any", "any")])
def test_a_run_of_format_1_that_format_2_resumed_reads_its_task_as_before(tmp_path, success_at, expected):
    saved = (SAVED / "format-2-classic" / "config.yaml").read_text().replace("legacy: false", "legacy: true")
    (tmp_path / "config.yaml").write_text(saved.replace("success_at: auto", f"success_at: {success_at}"))
    env = load_settings(tmp_path / "config.yaml").env
    assert (env.masks, env.adapters, env.strict_spaces, env.success_at) == ("info", False, False, expected)
    with pytest.raises(InputError, match="CHANGELOG"):
        load_settings(None, ["env.legacy=true"])


@pytest.mark.parametrize("name", ["grid", "search"])
def test_an_unfinished_sweep_is_finished_with_its_own_defaults(tmp_path, name):
    folder = shutil.copytree(SAVED / f"format-1-{name}", tmp_path / "sweep")
    expected = json.loads((folder / "expected.json").read_text())
    for _ in range(2):  # the second time, it has been written by this release
        process = cli_process("sweep", folder / "sweep.yaml", "--out", folder, "--cores", 1)
        _, errors = process.communicate()
        assert process.returncode == 0, errors
    outcome = json.loads((folder / expected["missing"] / "trial.json").read_text())
    assert outcome["final_return"] == pytest.approx(expected["final_return"])
    assert read_settings(folder / expected["missing"]).env.masks == "info"
    assert len(rows(folder / "results.csv")) == {"grid": 2, "search": 3}[name]


@pytest.mark.parametrize("number", range(1, FORMAT))
def test_an_older_format_fixes_every_setting(number):
    assert defaults_of(number).keys() == {key for key, field in all_keys().items() if not is_section(field.annotation)}


@pytest.fixture
def new_default(monkeypatch):
    """As if a later release had turned the noise scale on, and changed the target KL."""
    monkeypatch.setattr(PPOSettings.model_fields["target_kl"], "default", 0.5)
    monkeypatch.setattr(Settings.model_fields["ppo"], "default", PPOSettings(target_kl=0.5))
    for model in (PPOSettings, Settings):
        model.model_rebuild(force=True)
    yield
    monkeypatch.undo()
    for model in (PPOSettings, Settings):
        model.model_rebuild(force=True)


def test_a_new_default_reaches_hand_written_files_alone(tmp_path, new_default):
    saved = (SAVED / "format-1" / "config.yaml").read_text()
    files = {
        saved: None,
        saved.replace("seed: 0\n", ""): None,
        saved.replace("threads: 1\n", ""): 0.5,
        "ppo: {lr: 0.1}": 0.5,
        "preset: classic\nppo: {lr: 0.1}": None,
        "format: 1": None,
    }
    found = {}
    for text in files:
        (tmp_path / "file.yaml").write_text(text)
        found[text] = load_settings(tmp_path / "file.yaml").ppo.target_kl
    assert found == files
    assert load_settings("treasure").ppo.target_kl is None


@pytest.mark.parametrize(("given", "message"), [(99, "line 1: format 99 is newer.*Upgrade"), ("new", "whole number")])
def test_an_unknown_format_is_refused(tmp_path, given, message):
    (tmp_path / "file.yaml").write_text(settings_to_yaml(Settings()).replace(f"format: {FORMAT}", f"format: {given}"))
    with pytest.raises(InputError, match=message):
        load_settings(tmp_path / "file.yaml")


def test_adams_moments_follow_their_parameters_names():
    first, second = (torch.nn.ParameterDict([(name, torch.zeros(2)) for name in order]) for order in ("ab", "ba"))
    saving, loading = FlatAdam(first), FlatAdam(second)
    saving.minimize(first["a"].sum(), 0.1)
    loading.load_state_dict(saving.state_dict())
    assert loading.mean.tolist() == pytest.approx([0, 0, 0.1, 0.1])
