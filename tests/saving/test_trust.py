"""Someone else's files run nothing that they name. Here that is a module which leaves a file when it is imported."""

import json
import shutil
import sys

import gymnasium as gym
import pytest

import icm
from icm.config import load_settings
from icm.config.presets import presets
from icm.saving.named_code import Call, named_code
from icm.saving.trust import Trust, Untrusted
from icm.system.imports import import_module
from tests.support import ROOT, SMALL, cli

MODULE = """
from pathlib import Path
from tests.tiny_envs import AddBonus, Counter as Task, DistanceBonus, DropoutEncoder

Path("imported").touch()
"""
QUICK = SMALL | {"engine": "torch", "env.id": "CartPole-v1"}
TASK = {"env.id": "theirs:Task", "env.kwargs.length": 4}


class Desk:
    """A working directory, with users who take turns at it."""

    def __init__(self, path, monkeypatch):
        self.path, self._monkeypatch = path, monkeypatch

    def become(self, user):
        self._monkeypatch.setenv("XDG_STATE_HOME", str(self.path / user))
        sys.modules.pop("theirs", None)
        (self.path / "imported").unlink(missing_ok=True)

    def receive(self, settings):
        self.become("author")
        icm.train(steps=64, out="run", settings=QUICK | settings)
        assert cli("export", "run", "--agent", "agent").exit_code == 0
        self.become("reader")

    @property
    def ran(self):
        return (self.path / "imported").exists()

    def refuses(self, *arguments, showing="theirs:"):
        result = cli(*arguments)
        return result.exit_code == 2 and showing in result.stderr and "--trust" in result.stderr and not self.ran


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(ROOT)])
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    (tmp_path / "theirs.py").write_text(MODULE)
    yield Desk(tmp_path, monkeypatch)
    sys.modules.pop("theirs", None)


def test_an_environment_is_built_only_with_trust_which_is_needed_once(desk):
    desk.receive(TASK)
    for source in ("run", "agent"):
        for command in (["evaluate"], ["play", "--gif", "a.gif"], ["collect", "--dataset", "a"]):
            assert desk.refuses(*command, source, showing="env.id: theirs:Task(length=4)")
    for command in (["resume", "run"], *([name, "--config", "run/config.yaml"] for name in ("train", "check"))):
        assert desk.refuses(*command)
    for call in (lambda: icm.evaluate(icm.load("agent")), lambda: icm.rollouts("run", None), lambda: icm.resume("run")):
        with pytest.raises(icm.InputError, match="trust=True"):
            call()
    assert cli("report", "run", "--table", "table.md").exit_code == 0
    assert "id: theirs:Task" in cli("config", "--config", "run/config.yaml").stdout
    assert cli("export", "run", "--agent", "again").exit_code == 0 and desk.refuses("evaluate", "again")
    assert not desk.ran

    assert cli("evaluate", "agent", "--trust").exit_code == 0 and desk.ran
    assert icm.evaluate("agent", 1).mean_return == 4
    assert icm.resume("run", 128, trust=True).step == 128


def test_an_environment_that_is_named_again_needs_no_trust(desk):
    desk.receive(TASK)
    assert json.loads(cli("evaluate", "agent", "--env", "theirs:Task", "--json").stdout)["mean_return"] == 4
    assert cli("check", "--config", "run/config.yaml", "--env", "theirs:Task").exit_code == 0
    task = sys.modules["theirs"].Task
    assert icm.evaluate("run", 1, env=task).mean_return == 4
    with pytest.raises(icm.InputError, match="trust=True"):  # the run's own was not vouched for
        icm.evaluate(icm.resume("run", 128, env=task))


@pytest.mark.parametrize(
    ("settings", "command"),
    [
        ({"env.wrappers": [{"theirs:AddBonus": {"amount": 1}}]}, ["evaluate", "agent", "--env", "CartPole-v1"]),
        ({"policy.encoder": {"theirs:DropoutEncoder": {"size": 4}}}, ["export", "agent", "--onnx", "a.onnx"]),
        ({"curiosity.kind": "theirs:DistanceBonus"}, ["collect", "agent", "--dataset", "a"]),
    ],
)
def test_wrappers_encoders_and_bonuses_need_trust(desk, settings, command):
    desk.receive(settings)
    assert desk.refuses(*command) and desk.refuses("resume", "run")
    if "policy.encoder" in settings:
        with pytest.raises(icm.InputError, match="trust=True"):
            icm.load("agent")
    assert icm.load("agent", trust="policy.encoder" in settings).step == 64


def test_a_link_to_a_runs_config_needs_trust_too(desk):
    desk.receive(TASK)
    (desk.path / "mine.yaml").symlink_to(desk.path / "run/config.yaml")
    assert desk.refuses("train", "--config", "mine.yaml")


def test_a_value_that_is_hidden_when_shown_still_counts(desk):
    def trust(token, is_given=False):
        return Trust(desk.path, [Call("env.id", "theirs:Task", {"api_token": token})], is_given)

    desk.become("reader")
    trust("first", is_given=True).require()
    trust("first").require()
    with pytest.raises(Untrusted):
        trust("second").require()


def test_an_installed_module_does_not_open_the_working_directory_to_imports(desk):
    import_module("colorsys")
    assert str(desk.path) not in sys.path
    import_module("theirs")
    assert desk.ran


def test_ones_own_run_needs_no_flag_until_what_it_names_is_changed(desk):
    desk.receive(TASK)
    desk.become("author")
    shutil.move("run", "moved")
    for command in (["evaluate", "agent"], ["evaluate", "moved", "--set", "env.kwargs.length=9"], ["resume", "moved"]):
        assert cli(*command).exit_code == 0
    desk.become("author")
    config = desk.path / "moved/config.yaml"
    own = config.read_text()
    config.write_text(own.replace("theirs:Task", "os:mkdir").replace("length: 4", "path: made"))
    assert desk.refuses("resume", "moved", showing="os:mkdir(path='made')") and not (desk.path / "made").exists()
    config.write_text(own.replace("length: 4", "length: 5"))
    assert desk.refuses("resume", "moved")
    config.write_text(own.replace("model: null", "model: theirs:Task"))
    assert desk.refuses("resume", "moved", showing="adapt.model: theirs:Task()")


def test_someone_elses_sweep_needs_trust(desk):
    folder = shutil.copytree(ROOT / "tests/saved_runs/format-1-grid", desk.path / "sweep")
    for plan in (folder / "sweep.yaml", desk.path / "plan.yaml"):
        plan.write_text("base: {env.id: 'theirs:Task'}")
    assert desk.refuses("sweep", folder / "sweep.yaml", "--dry-run")
    assert desk.refuses("sweep", "plan.yaml", "--out", folder)
    assert cli("sweep", folder / "sweep.yaml", "--dry-run", "--trust").exit_code == 0


@pytest.mark.parametrize(
    ("env", "needs_trust"),
    [
        ({"id": "ale_py:ALE/Pong-v5", "wrappers": ["ClipReward", "gymnasium.wrappers:ClipAction"]}, False),
        ({"id": "icm.envs.deepsea:DeepSea", "wrappers": ["icm.envs.wrappers.NoisyTV"]}, False),
        ({"id": "ale_py.vector_env:AtariVectorEnv", "kwargs": {"game": "pong"}}, False),
        ({"id": "ale_py.vector_env:AtariVectorEnv", "kwargs": {"game": "../pong"}}, True),
        ({"id": "antigravity:CartPole-v1"}, True),
        ({"id": "minigrid:register_minigrid_envs"}, True),
        ({"id": "icm.system.files:write_atomically"}, True),
        ({"id": "icm.envs.wrappers:np.save"}, True),
        ({"id": "icm.envs:gymnasium.make"}, True),
        ({"id": "VizdoomBasic-v1", "kwargs": {"vizdoom_path": "sh"}}, True),
        ({"id": "MiniHack-Room-5x5-v0", "kwargs": {"savedir": "here"}}, True),
        ({"wrappers": ["RecordVideo"]}, True),
        ({"wrappers": ["gymnasium.wrappers.rendering:RecordVideo"]}, True),
        ({"wrappers": ["theirs:ClipAction"]}, True),
    ],
)
def test_what_is_harmless(env, needs_trust):
    assert bool(named_code(load_settings(values={"env": env}))) == needs_trust


def test_no_preset_needs_trust():
    assert [name for name in presets() if named_code(load_settings(name))] == []


def test_a_dataset_that_lacks_its_spaces_is_read_without_building_anything(desk):
    icm.train(steps=64, out="run", settings=QUICK)
    assert cli("collect", "run", "--dataset", "pole-v0", "--episodes", 2).exit_code == 0
    file = desk.path / "datasets/pole-v0/data/metadata.json"
    metadata = {key: value for key, value in json.loads(file.read_text()).items() if not key.endswith("_space")}
    spec = gym.envs.registration.EnvSpec("Theirs-v0", "theirs:Task")
    file.write_text(json.dumps(metadata | {"env_spec": spec.to_json()}))
    sys.path.append(str(desk.path))
    demos = {"imitation.dataset": "pole-v0"}
    assert icm.check("CartPole-v1", demos).faults == [] and not desk.ran
    assert "does not fit this environment" in icm.check("MountainCar-v0", demos).faults[0]
