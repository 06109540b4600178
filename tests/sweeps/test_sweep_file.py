"""Reading and checking a sweep file. Nothing here starts Ray."""

import socket
import subprocess
import sys

import pytest

from icm.config import load_settings
from icm.config.presets import presets
from icm.sweeps.baseline import against_plain_ppo
from icm.sweeps.grid import grid_trials
from icm.sweeps.reading import read_plan
from icm.sweeps.trials import varied_keys

SPACE = "search:\n  space:\n    "


def plan_of(project, text, encoding="utf-8"):
    (project.path / "plan.yaml").write_bytes(text.encode(encoding))
    return read_plan(project.path / "plan.yaml")


def test_trials_are_seeds_times_the_grid(project):
    plan = plan_of(project, "base: {total_steps: 50000}\nseeds: [3, 1]\ngrid: {curiosity.kind: [none, icm]}")
    trials = grid_trials(plan, {})
    assert [(one.settings.seed, one.settings.curiosity.kind, one.settings.total_steps) for one in trials] == [
        (3, "none", 50_000),
        (3, "icm", 50_000),
        (1, "none", 50_000),
        (1, "icm", 50_000),
    ]
    assert trials[0].name == "curiosity.kind=none_seed=3"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_forms_that_people_type(project, encoding):
    text = "Base: {Env.ID: cartpole-v1}\r\nSEEDS: 2\r\nGrid:\r\n Total-Steps: [500k, 1e6]\r\n curiosity: {kind: [None]}"
    plan = plan_of(project, text, encoding)
    assert plan.seeds == [0, 1]
    assert [(one.env.id, one.total_steps, one.curiosity.kind) for one in plan.variants] == [
        ("CartPole-v1", 500_000, "none"),
        ("CartPole-v1", 1_000_000, "none"),
    ]


def test_base_is_a_preset_a_file_beside_the_sweep_or_a_stack(project):
    preset = next(name for name in presets() if load_settings(name).env.id == "MountainCar-v0")
    assert plan_of(project, f"base: {preset}").variants == [load_settings(preset)]
    (inner := project.path / "inner").mkdir()
    (inner / "mine.yaml").write_text("seed: 7\nppo: {lr: 0.5, epochs: 3}")
    (inner / "plan.yaml").write_text("base: [mine.yaml, {ppo.epochs: 4}]")
    plan = read_plan(inner / "plan.yaml")
    assert (plan.seeds, plan.variants[0].ppo.lr, plan.variants[0].ppo.epochs) == ([7], 0.5, 4)


def test_a_list_of_grids_is_their_union_and_a_section_is_merged(project):
    text = """
    base: {curiosity: {epochs: 7}}
    grid:
      - curiosity: [{kind: none}]
      - curiosity.scale: [0.1, 0.2]
      - curiosity.scale: [0.2]
    """
    variants = [one.curiosity for one in plan_of(project, text).variants]
    assert [(one.kind, one.epochs) for one in variants] == [("none", 7), ("icm", 7), ("icm", 7)]
    assert [one.scale for one in variants[1:]] == [0.1, 0.2]


def test_a_range_is_whole_only_where_the_setting_is(project):
    ranges = [
        "ppo.epochs: {low: 1, high: 4}",
        "ppo: {value_coef: {low: 0, high: 1}}",
        "total_steps: {low: 1k, high: 1M}",
    ]
    space = plan_of(project, SPACE + "\n    ".join(ranges)).search.space
    assert {key: one.whole for key, one in space.items()} == {
        "ppo.epochs": True,
        "ppo.value_coef": False,
        "total_steps": True,
    }


@pytest.mark.parametrize(
    ("low", "high", "drawn", "kept"), [(1e-5, 1, 0.00123456, 0.00123), (0.999, 0.9999, 0.99954321, 0.999543)]
)
def test_drawn_numbers_keep_three_digits_that_matter(project, low, high, drawn, kept):
    space = plan_of(project, f"{SPACE}rollout.gamma: {{low: {low}, high: {high}}}").search.space
    assert space["rollout.gamma"].rounded(drawn) == kept


def test_fresh_seeds_avoid_the_searchs_own(project):
    plan = plan_of(project, f"seeds: [1001]\n{SPACE}ppo.epochs: [1, 2]\n  confirm_seeds: 2")
    assert plan.fresh_seeds() == [1000, 1002]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("[1, 2]", "expected `key: value` pairs"),
        ("seeds: [0]\ngird: {}", "line 2: unknown key 'gird'. Did you mean 'grid'?"),
        ("total_steps: 5", "line 1: unknown key 'total_steps'. Settings go under `base`."),
        ("seeds: [0]\nSeeds: [1]", "line 2: duplicate key"),
        ("base:\n  ppo:\n    lr: fast", "line 3: ppo.lr must be a number"),
        ("base:\n  - {seed: 1}\n  - {ppo.lrr: 1}", "line 3: unknown setting 'ppo.lrr'"),
        ("seeds: 1\nbase: nothing", "line 2: There is no file or preset 'nothing'"),
        ("seeds: []", "line 1: seeds must be a list"),
        ("seeds: 0, 1, 2", "line 1: seeds must be a list"),
        ("seeds: [0, -1]", "line 1: seeds must be a list"),
        ("seeds: 0", "line 1: seeds must be a list"),
        ("seeds: [0, 4, 4]", "seed 4 is listed twice"),
        ("seeds: 1e15", "the limit is 10,000"),
        ("seeds: 5001\ngrid: {ppo.epochs: [1, 2]}", "line 2: that makes 10,002 trials"),
        ("grid:\n  ppo.epochs: [1]\n  ppo.lr: [0.1, -1]", "line 3: ppo.lr must be a number, at least 0, not -1"),
        ("grid:\n  ppo.lr: []", "line 2: ppo.lr has no values"),
        ("grid:\n  ppo.lr: [1e-3, 0.001]", "gives ppo.lr=0.001 twice"),
        ("grid:\n  policy.hidden: [64, 64]", "as in [[64, 64]]"),
        ("grid:\n  ppo.lr: [1]\n  ppo: {lr: [2]}", "line 3: duplicate key"),
        ("grid:\n  seed: [0, 1]", "line 2: list the seeds at the top"),
        ("grid:\n  ppo.lr: {low: 1, high: 2}", "Ranges belong in a search"),
        ("grid: {rollout.num_steps: [64, 8], ppo.mini_batch_num: [2, 16]}", "the 8 steps of a rollout"),
        ("grid:\n  env.id: [CartPole-v1, CartPol-v1]", "line 2: There is no environment 'CartPol-v1'"),
        ("grid:\n  env.wrappers: [[], [Nothing]]", "line 2: Gymnasium has no wrapper 'Nothing'"),
        ("base: {env.id: DeepSea-v0}\ngrid: {env.kwargs.sise: [4]}", "line 2: DeepSea-v0 takes no argument 'sise'"),
        ("base:\n  policy.encoder: nowhere:Net", "line 2: There is no module 'nowhere'"),
        ("base:\n  curiosity.kind: nowhere:Bonus", "line 2: There is no module 'nowhere'"),
        ("base:\n  init_from: nowhere", "line 2: nowhere is not a run folder"),
        ("grid: {ppo.lr: [1]}\nsearch: {candidates: 2}", "line 2: a sweep has a grid or a search, not both"),
        ("search: {candidates: 2}", "a search needs a space"),
        (SPACE + "ppo.lr: {low: 1}", "line 3: high is missing"),
        (SPACE + "ppo.lr: {min: 1, max: 2}", "line 3: unknown key 'min'. The keys here are low, high, log."),
        (SPACE + "ppo.lr: {low: 2, high: 1}", "line 3: low must be below high"),
        (SPACE + "ppo.lr: {low: 0, high: 1, log: true}", "line 3: with log: true, low must be above 0"),
        (SPACE + "rollout.gamma: {low: 0.9, high: 2}", "line 3: rollout.gamma must be a number between 0 and 1"),
        (SPACE + "ppo.epochs: {low: 1.5, high: 4}", "line 3: ppo.epochs must be a whole number"),
        (SPACE + "ppo.lr: [1]\n  metric: loss", "line 4: metric must be one of final_return, average_return"),
        (SPACE + "ppo.lr: [1]\n  candidates: 10k", "10,005 trials"),
    ],
)
def test_a_fault_is_named_before_anything_is_written(project, text, message):
    (project.path / "plan.yaml").write_text(text)
    result = project.run("sweep", "plan.yaml", "--out", "out")
    assert result.exit_code == 2
    assert result.stderr.startswith("Error: plan.yaml") and result.stderr.count("\n") == 1
    assert message in result.stderr
    assert not project.out.exists()


def test_names_are_safe_and_distinct_whatever_the_values(project):
    (project.path / "anything.py").write_text("def make(**kwargs): ...")
    values = ["../../x", "a/b", "a b", "A B", "é", "x" * 300, "x" * 301, "", 1, "1"]
    project.write({"env.id": "anything:make"}, grid={"env.kwargs.tag": values})
    names = [trial.name for trial in grid_trials(read_plan(project.path / "plan.yaml"), {})]
    assert len({name.lower() for name in names}) == len(values)
    assert all(name.isascii() and len(name) < 128 and not set(name) & set('/\\ :*?"<>|') for name in names)


def test_dry_run_lists_the_trials_and_loads_neither_ray_nor_torch(project):
    project.write(seeds=[5], grid={"ppo.clip": [0.1, 0.3]})
    command = [sys.executable, "-X", "importtime", project.main_py, "sweep", "plan.yaml", "--dry-run", "--out", "out"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[1:3] == ["  ppo.clip=0.1 seed=5", "  ppo.clip=0.3 seed=5"]
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "gymnasium" in imported and not imported & {"ray", "torch", "optuna"}
    assert not project.out.exists()


def test_dry_run_calls_a_variant_by_its_name(project):
    project.write(seeds=[5], variants={"Textbook": "classic", "Ours": {}}, grid={"ppo.clip": [0.1, 0.3]})
    listed = project.run("sweep", "plan.yaml", "--dry-run").stdout.splitlines()[1:-1]
    assert sorted(listed) == [
        f"  {name} ppo.clip={clip} seed=5" for name in ("Ours", "Textbook") for clip in (0.1, 0.3)
    ]


def test_a_wrong_address_is_refused_at_once(project):
    project.write()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{deaf.getsockname()[1]}"
        for address, message in [
            (closed, "Nothing answers"),
            ("127.0.0.1", "HOST:PORT"),
            (f"ray://{closed}", "HOST:PORT"),
        ]:
            result = project.run("sweep", "plan.yaml", "--out", "out", "--address", address)
            assert result.exit_code == 2 and message in result.stderr


@pytest.mark.parametrize(
    ("values", "differing"),
    [
        ({}, ["curiosity.kind"]),
        ({"curiosity.kind": "none"}, ["curiosity.kind"]),
        ({"curiosity.extrinsic_weight": 0}, ["curiosity.kind", "curiosity.extrinsic_weight"]),
    ],
)
def test_compare_changes_nothing_but_curiosity(values, differing, caplog):
    plan = against_plain_ppo(load_settings(values={"seed": 4, "ppo.lr": 0.5} | values), 2)
    assert [(one.curiosity.kind, one.ppo.lr) for one in plan.variants] == [("none", 0.5), ("icm", 0.5)]
    assert (varied_keys(plan.variants), plan.seeds) == (differing, [4, 5])
    assert [key in caplog.text for key in values] == [True] * len(caplog.messages)  # what it overrules, it says


def test_a_preset_as_a_variant_keeps_the_length_of_the_base(project):
    text = "base: {total_steps: 7k}\nvariants: {A: classic, B: mountaincar, C: [classic, {total_steps: 9k}], D: {}}"
    assert [one.total_steps for one in plan_of(project, text).variants] == [7000, 7000, 9000, 7000]


def test_named_variants_cross_the_grid(project):
    variants = {"Plain PPO": {"curiosity.kind": "none"}, "../Ours": None, "Textbook": ["classic", {"ppo.clip": 0.1}]}
    project.write(variants=variants, grid={"ppo.lr": [0.1, 0.2]})
    plan = read_plan(project.path / "plan.yaml")
    assert [(one.label, one.curiosity.kind, one.ppo.clip) for one in plan.variants[::2]] == [
        ("Plain PPO", "none", 0.2),
        ("../Ours", "icm", 0.2),
        ("Textbook", "icm", 0.1),
    ]
    names = [trial.name for trial in grid_trials(plan, {})]
    assert names[1:3] == ["Plain-PPO_ppo.lr=0.2_seed=0", "Ours_ppo.lr=0.1_seed=0"]
