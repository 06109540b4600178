import json
import re

import pytest

from icm import InputError
from icm.config import Settings, foreign_names, load_settings, settings_to_yaml
from icm.config.keys import all_keys
from icm.config.presets import presets
from icm.config.reference import settings_page
from icm.runs.settling import check_env_names
from tests.support import ROOT

CLEAN = "env:\n  id: CartPole-v1\n  success_return: null\ntotal_steps: 1000000\n"
CLEAN += "ppo:\n  lr: 0.0003\ncuriosity:\n  kind: none\n"
AS_DATA = {"env": {"id": "CartPole-v1"}, "total_steps": 1000000, "ppo": {"lr": 3e-4}, "curiosity": {"kind": "none"}}


@pytest.fixture
def load(tmp_path):
    def load_text(content, *assignments):
        (tmp_path / "my.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return check_env_names(load_settings(tmp_path / "my.yaml", assignments))

    return load_text


@pytest.mark.parametrize(
    "typed",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", "  \n\n")),
        *(CLEAN.replace("1000000", n) for n in ("1e6", "1.0e6", "1_000_000", "1000k", "1M", "'1000000'")),
        *(CLEAN.replace("null", word) for word in ("None", "none", "NULL", "~", "")),
        CLEAN.replace("0.0003", "3e-4"),
        CLEAN.replace("kind: none", "kind: None"),
        CLEAN.replace("ppo:\n  lr", "ppo.lr"),
        CLEAN.replace("total_steps", "total-steps"),
        CLEAN.upper(),
        CLEAN.replace(" ", "\u00a0"),
        CLEAN + "policy:\n",
        json.dumps(AS_DATA),
        json.dumps(AS_DATA, indent="\t"),
    ],
)
def test_a_file_as_people_type_it_reads_like_the_clean_one(load, typed):
    assert load(typed) == Settings.model_validate(AS_DATA)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("seed: 1\nppo: {}\nseed: 2", "line 3: duplicate key 'seed', first set on line 1"),
        ("ppo:\n  lr: 1\nPPO.LR: 2", "line 3: duplicate key"),
        ("ppo:\n\tlr: 1", "line 2: YAML does not allow a tab"),
        ("seed: 1\nrollout:\n  gamma: 0,99", "line 3: rollout.gamma .* without commas"),
        ("seed: 1\nrollout: {gamma: 0,99}", "line 2: a comma splits the number"),
        ("env:\n  kwargs:\n    gravity: 9,81", "line 3: .* without commas"),
        ("ppo:\n  epohcs: 3", "line 2: unknown setting 'ppo.epohcs'. Did you mean 'ppo.epochs'"),
        ("gamma: 0.9", "line 1: unknown setting 'gamma'. Did you mean 'rollout.gamma'"),
        ("rollout:\n  gamma: 1.5", "line 2: rollout.gamma must be a number between 0 and 1, or auto, not 1.5"),
        ("ppo: {lr: .nan}", "line 1: ppo.lr must be a number"),
        ("seed: true", "line 1: seed must be a whole number"),
        ("total_steps: 1.5", "line 1: total_steps must be a whole number"),
        ("policy: {memory: gur}", "line 1: policy.memory must be one of auto, none, gru, lstm.* Did you mean 'gru'"),
        ("policy: {hidden: [64, 0]}", "line 1: policy.hidden must be a list, each item a whole number between 1"),
        ("env: CartPole-v1", "line 1: env must be `key: value` pairs"),
        ("seed: !!python/object/apply:os.getpid []", "line 1: could not determine a constructor"),
        (b"seed: \xff\xfe\x80", "is not readable text"),
        ("#" * 70_000, "larger than the limit of 64 KiB"),
        ("seed: " + "[" * 5000, "nested deeper than the limit of 20"),
        ("a: &a [*a]", "line 1: the alias"),
        ("a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12)), "limit of 20000"),
        ("a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(30)), "limit of 20 levels"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_wrong_file_is_refused_with_its_name_and_line(load, typed, message):
    with pytest.raises(InputError, match=f"my.yaml.*{message}"):
        load(typed)


def test_set_replaces_the_whole_value_and_the_last_one_wins(load):
    file = "ppo: {lr: 0.1, epochs: 3}\nenv: {kwargs: {a: 1, b: 2}}\nrollout: {gamma: 0.5}"
    settings = load(file, "ppo={clip: 0.3}", "env.kwargs={c: 3}", "env.kwargs.D=off", "seed=1", "seed=2")
    assert settings.ppo == Settings().ppo.model_copy(update={"clip": 0.3})
    assert (settings.env.kwargs, settings.seed, settings.rollout.gamma) == ({"c": 3, "D": "off"}, 2, 0.5)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("ppo.lr", "KEY=VALUE"),
        ("ppo.mini_batch_num=5000", "between 1 and the 2048 steps"),
        ("policy.previous_action=true", "set policy.memory"),
        ("device=gpu", "auto, cpu, cuda"),
        ("env.coordinates=[x, y]", "two paths"),
        ("env.wrappers=[{id: a, kwrags: {}}]", "kwrags"),
    ],
)
def test_a_wrong_assignment_names_the_remedy(assignment, message):
    with pytest.raises(InputError, match=message):
        load_settings(assignments=[assignment])


def test_saved_settings_read_back_unchanged(load):
    kwargs = {"a": "None", "b": None, "c": "1e6", "d": 1e-8, "e": "off", "f": [{"g": "2026-01-01"}], "é": "1,5"}
    kwargs["goal"] = (3, (4,), [5])
    settings = load_settings(values={"env": {"kwargs": kwargs, "wrappers": ["ClipAction"]}})
    assert load(settings_to_yaml(settings)) == settings


@pytest.mark.parametrize("name", presets())
def test_every_preset_names_a_real_environment(name):
    settings = load_settings(name)
    assert check_env_names(settings) == settings != Settings() or name == "classic"


def test_an_unknown_preset_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'cartpole'"):
        load_settings("cartpoel")


def test_the_settings_page_is_the_generated_one():
    page = (ROOT / "docs" / "settings.md").read_text(encoding="utf-8")
    assert page == settings_page(page), "Run: python -m icm.config.reference docs/settings.md"


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        *((key, "ppo.mini_batch_num") for key in ("ppo.batch_size", "batch_size", "hyperparameters.batch_size")),
        *((key, "rollout.num_steps") for key in ("n_steps", "ppo.n_steps", "time_horizon", "buffer_size")),
        *((key, "ppo.entropy_coef") for key in ("ent_coef", "ppo.beta")),
        *((key, "curiosity.scale") for key in ("curiosity.strength", "reward_signals.curiosity.strength")),
        ("ppo.learning_rate", "ppo.lr"),
        ("curiosity.learning_rate", "curiosity.lr"),
        ("curiosity.beta", "curiosity.forward_weight"),
        ("reward_signals.extrinsic.strength", "curiosity.extrinsic_weight"),
        ("policy_kwargs.net_arch", "policy.hidden"),
        ("ppo.gamma", "rollout.gamma"),
        ("max_steps", "total_steps"),
        ("env.max_steps", "env.max_episode_steps"),
    ],
)
def test_another_tools_name_points_to_ours(theirs, ours):
    with pytest.raises(InputError, match=f"unknown setting '{theirs}'. (Did you mean|Set) '{ours}'"):
        load_settings(assignments=[f"{theirs}=1"])


def test_every_pointer_leads_to_a_setting():
    named = {key for advice in foreign_names._ADVICE.values() for key in re.findall(r"'([\w.]+)'", advice)}
    assert len(named) > 30 and named <= all_keys().keys()


def test_depth_is_limited_however_it_is_written(load):
    deep_key, nested, endless = "env.kwargs" + ".a" * 400, {}, {}
    for _ in range(5000):
        nested = {"a": nested}
    endless["a"] = [endless, endless]
    for read in (
        lambda: load(f"{deep_key}: 1"),
        lambda: load_settings(assignments=[f"{deep_key}=1"]),
        lambda: load_settings(values={"env.kwargs": nested}),
        lambda: load_settings(values={"env": {"kwargs": endless}}),
    ):
        with pytest.raises(InputError, match=r"env\.kwargs is nested deeper than the limit of 20"):
            read()
    deepest = load_settings(assignments=["env.kwargs" + ".a" * 18 + "=1"])
    assert load(settings_to_yaml(deepest)) == deepest
