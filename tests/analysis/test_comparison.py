import json
import math
from functools import partial

import numpy as np
import pytest

import icm as library
from icm.analysis.comparison import compare_groups
from icm.analysis.runs import read_run
from icm.analysis.scores import average_return, default_threshold, final_return, learning_curve, steps_to_reach
from icm.analysis.study import study_runs
from icm.envs.factories import factory_checksum
from tests.analysis.made_runs import learns_at, make_group, make_run
from tests.support import SMALL, summary
from tests.tiny_envs import Counter, Masked

PLAIN = {"curiosity.kind": "none"}


def compared(tmp_path, ppo, icm, threshold=None, **options):
    groups = {"PPO": make_group(tmp_path / "ppo", ppo, PLAIN, **options)}
    return compare_groups(groups | {"ICM": make_group(tmp_path / "icm", icm, **options)}, threshold)


def row_of(comparison, label):
    header, *rows = comparison.table
    return next(dict(zip(header, row, strict=True)) for row in rows if row[0] == label)


def test_scores_of_one_run(tmp_path):
    run = read_run(make_run(tmp_path / "run", learns_at(150)))
    assert (final_return(run), final_return(run, 2000)) == (1, 0.5)
    assert average_return(run) == 250 / 400
    assert steps_to_reach(run, 0.8) == 2300  # 80 of the last 100 episodes
    assert steps_to_reach(run, 1.1) == math.inf
    np.testing.assert_equal(learning_curve(run, np.array([5, 10, 1750, 4000, 4001])), [np.nan, 0, 0.25, 1, np.nan])


def test_a_lucky_first_episode_solves_nothing(tmp_path):
    assert steps_to_reach(read_run(make_run(tmp_path / "run", [1] + [0] * 199)), 0.5) == math.inf


def test_a_threshold_equal_to_the_best_return_is_reached(tmp_path):
    assert steps_to_reach(read_run(make_run(tmp_path / "run", learns_at(100, 0.99))), 0.99) == 2000


def test_the_default_threshold(tmp_path):
    def threshold(name, returns, **options):
        return default_threshold([read_run(make_run(tmp_path / name, returns, **options))])

    assert threshold("marked", learns_at(50), settings={"env.success_return": 0}) == (0, "env.success_return")
    assert threshold("learned", learns_at(50, 200)).value == 150
    assert threshold("flat", [-200] * 200) is None
    assert threshold("cut its costs", [-0.01] * 50 + [0] * 150, successes=[False] * 200) is None


def test_a_clear_winner_is_named(tmp_path):
    comparison = compared(tmp_path, [learns_at(400)] * 5, [learns_at(100 + seed) for seed in range(5)])
    assert comparison.verdict.startswith("Compared with PPO, ICM learns faster")
    assert "ends higher (final return 1 against 0, p = 0.016)" in comparison.verdict  # 2 tests x 2 / (10 choose 5)
    assert row_of(comparison, "ICM")["P(ends higher)"] == "100% [100%, 100%]"


def test_a_clear_loser_is_named(tmp_path):
    verdict = compared(tmp_path, [learns_at(100)] * 5, [learns_at(100, 0.5)] * 5).verdict
    assert "ICM learns more slowly" in verdict and "ends lower" in verdict


def test_speed_counts_when_both_end_alike(tmp_path):
    verdict = compared(tmp_path, [learns_at(200 + seed) for seed in range(5)], [learns_at(50)] * 5).verdict
    assert "ICM learns faster" in verdict and "In final return the seeds cannot tell them apart" in verdict


@pytest.mark.parametrize("seeds", [1, 3, 4])
def test_few_seeds_prove_nothing_however_far_apart(tmp_path, seeds):
    verdict = compared(tmp_path, [learns_at(400)] * seeds, [learns_at(10)] * seeds).verdict
    assert verdict.startswith("The seeds cannot tell ICM and PPO apart") and "run at least 5 of each" in verdict


def test_overlapping_seeds_are_not_called_equal(tmp_path):
    starts = [[learns_at(start) for start in range(first, 300, 50)] for first in (20, 10)]
    verdict = compared(tmp_path, *starts).verdict
    assert "cannot tell ICM and PPO apart" in verdict and "does not make them equal" in verdict


def test_lower_costs_without_any_success_are_no_win(tmp_path):
    verdict = compared(tmp_path, [[0] * 50] * 5, [[-0.01] * 50] * 5, successes=[False] * 50).verdict
    assert verdict.startswith("None of them solves the task: no episode of any run succeeded")
    assert "ends lower (final return -0.01 against 0" in verdict and "cannot tell" not in verdict


def test_unsolved_seeds_count_as_unsolved(tmp_path):
    never = learns_at(400)
    comparison = compared(tmp_path, [learns_at(50), never, never], [learns_at(100), learns_at(200), never], 1)
    assert [row_of(comparison, "PPO")[key] for key in ("Reached 1", "Median steps")] == ["1 of 3", "not reached"]
    assert [row_of(comparison, "ICM")[key] for key in ("Reached 1", "Median steps")] == ["2 of 3", "3,000"]


def test_a_seed_that_died_early_is_left_out_openly(tmp_path):
    folders = make_group(tmp_path, [learns_at(100)] * 3)
    folders += [make_run(tmp_path / "died", [0] * 20, seed=3, status="failed"), tmp_path / "never started"]
    comparison = compare_groups({"ICM": folders}, 0.5)
    row = row_of(comparison, "ICM")
    assert (row["Seeds"], row["Final return"], row["Reached 0.5"]) == ("3 of 4", "1 [1, 1]", "3 of 4")
    assert "Left out of the returns" in comparison.verdict


def test_a_longer_run_does_not_win_by_its_length(tmp_path):
    comparison = compared(tmp_path, [learns_at(100, episodes=150)] * 5, [learns_at(100)] * 5)
    assert row_of(comparison, "ICM")["P(ends higher)"] == "50% [50%, 50%]"
    assert "differ in length" in comparison.verdict


def test_a_last_rollout_that_runs_over_is_no_difference_in_length(tmp_path):
    assert "length" not in compared(tmp_path, [learns_at(100, episodes=412)] * 5, [learns_at(100)] * 5).verdict


def test_a_group_without_results_is_said_to_have_none(tmp_path):
    comparison = compare_groups({"PPO": [], "ICM": make_group(tmp_path, [learns_at(10)])})
    assert row_of(comparison, "PPO")["Final return"] == "-"
    assert "PPO has no episodes" in comparison.verdict


def test_runs_are_grouped_by_what_differs_and_tasks_stay_apart(tmp_path):
    for size in (10, 20):
        task = {"env.id": "DeepSea-v0", "env.kwargs.size": size}
        for scale in (0.1, 0.2):
            for kind in ("icm", "none"):
                settings = task | {"curiosity.kind": kind, "curiosity.scale": scale}
                make_group(tmp_path / f"{size}-{kind}-{scale}", [[size] * 20] * 2, settings)
    study = study_runs([tmp_path])
    assert [task.title for task in study.tasks] == [f"DeepSea-v0 (env.kwargs.size={size})" for size in (10, 20)]
    assert [row[:2] + row[3:4] for row in study.tasks[1].comparison.table[1:]] == [
        ["PPO", "2", "20.0"],  # the scale means nothing to it, so its runs are repeats
        ["ICM (curiosity.scale=0.1)", "2", "20.0"],
        ["ICM (curiosity.scale=0.2)", "2", "20.0"],
    ]
    assert study.notices == ["Not counted, for repeating the seed and the episodes of another: 4 runs."]


def test_labels_leave_out_defaults_when_many_settings_differ(tmp_path):
    for place, settings in enumerate(({}, {"ppo.lr": 0.1}, {"ppo.clip": 0.5, "policy.hidden": [8, 8]})):
        make_run(tmp_path / str(place), [1], settings=settings)
    labels = [row[0] for row in study_runs([tmp_path]).tasks[0].comparison.table[1:]]
    assert labels == ["ICM", "ICM (ppo.lr=0.1)", "ICM (policy.hidden=[8,8], ppo.clip=0.5)"]


def test_a_search_charts_its_best_settings_and_lists_them_all(tmp_path):
    for trial in range(12):
        make_run(tmp_path / f"trial-{trial}", learns_at(10, trial, 50), settings={"ppo.epochs": trial + 1})
    (task,) = study_runs([tmp_path]).tasks
    assert [pen.label for pen in task.pens.values()] == [f"ICM (ppo.epochs={epochs})" for epochs in (1, *range(6, 13))]
    assert len(task.comparison.table) == 13
    assert "cannot tell 11 of the 11 settings" in task.comparison.verdict
    assert "The best of those is ICM (ppo.epochs=12)" in task.comparison.verdict


def test_runs_from_lambdas_are_seeds_of_one_task_only_if_they_build_the_same(tmp_path):
    def paying(reward):
        return lambda: Counter(reward=reward)

    settings = SMALL | PLAIN | {"engine": "torch"}
    for seed, factory in enumerate([paying(1), paying(1), paying(2), lambda: Masked()]):
        library.train(factory, 64, seed, tmp_path / str(seed), settings)
    library.resume(tmp_path / "0", env=lambda: Counter())

    def tasks(study):
        return [(task.title.split()[0], len(task.comparison.results[0].group.runs)) for task in study.tasks]

    assert tasks(study_runs([tmp_path])) == [("Counter", 2), ("Counter", 1), ("Masked", 1)]
    for run in tmp_path.iterdir():
        older = {key: value for key, value in summary(run).items() if key != "factory"}
        (run / "summary.json").write_text(json.dumps(older))
    study = study_runs([tmp_path])
    assert tasks(study) == [("<factory>", 3), ("<factory>", 1)]
    assert "4 older runs do not say which environment" in study.notices[0]


def test_a_factory_is_known_by_its_code_and_the_values_that_it_reads():
    def factories():
        named = [eval("lambda: Counter(size)", {"Counter": Counter, "size": size}) for size in (1, 2)]
        by_default = [lambda grid=grid: Counter(grid) for grid in (np.zeros(5000), np.arange(5000) == 2500)]
        return [*named, *by_default, lambda: Counter(3), lambda: Counter(4), partial(Counter, 3), partial(Counter, 4)]

    checksums = list(map(factory_checksum, factories()))
    assert len(set(checksums)) == 8
    assert checksums == list(map(factory_checksum, factories()))
