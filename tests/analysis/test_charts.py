import numpy as np
import plotly.graph_objects as go
import pytest
from scipy import stats

import icm
from icm.analysis.interactive import plot_chart, plot_maps
from icm.analysis.study import study_runs
from tests.analysis.made_runs import learns_at, make_group, make_run


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    make_group(folder / "ppo", [learns_at(400)] * 3, {"curiosity.kind": "none"})
    curves = [learns_at(100, level) for level in (0, 1, 2, 4, 100)]
    make_group(folder / "icm", curves, visits=[(100, 0.0, 0.0, 1, 1.0), (200, 1.0, 1.0, 1, 1.0)])
    return study_runs([folder], threshold=2).tasks[0]


def chart_named(task, name):
    return next(chart for chart in task.charts if chart.name == name)


def test_the_learning_curve_is_the_iqm_inside_its_band(task):
    *others, curve = chart_named(task, "learning").lines
    assert curve.y[0] == 0 and curve.y[-1] == pytest.approx(stats.trim_mean([0, 1, 2, 4, 100], 0.25))
    assert curve.band[0, -1] < curve.y[-1] < curve.band[1, -1]
    assert sum(line.style == "seed" for line in others) == 8


def test_unsolved_seeds_keep_the_share_below_one(task):
    plain, curious = chart_named(task, "solved").lines
    assert plain.y.max() == 0
    assert (curious.x.tolist(), curious.y.tolist()) == ([0, 1020, 1500, 2000, 4000], [0, 0.2, 0.4, 0.6, 0.6])


def test_every_seed_has_its_dot(task):
    assert list(chart_named(task, "final").rows[1].seeds.values()) == [0, 1, 2, 4, 100]


def test_the_bonus_is_shown_against_the_reward(task):
    sizes = {line.detail: line.y.mean() for line in chart_named(task, "bonus").lines}
    assert sizes == pytest.approx({"bonus": 0.01, "reward": 0.1})


def test_plotly_accepts_every_attribute(task):
    plots = [*map(plot_chart, task.charts), *map(plot_maps, task.maps)]
    assert len(plots) == 6
    for plot in plots:
        go.Figure(plot)  # raises on an unknown name or value, which the browser would pass over


def test_heat_maps_hold_shares_of_visits_and_relative_curiosity(tmp_path):
    visits = [(100, 3.0, 7.0, 3, 1.0), (100, 5.0, 7.0, 1, 5.0), (200, 5.0, 8.0, 4, 1000.0)]
    make_run(tmp_path / "run", [0] * 20, visits=visits, coordinates=["column", "row"], y_down=True)
    (maps,) = study_runs([tmp_path]).tasks[0].maps
    assert (maps.x, maps.y, maps.y_down) == (("column", 2.5, 1, 3), ("row", 6.5, 1, 2), True)
    nan = np.nan
    np.testing.assert_equal(maps.visits, [[[0.75, nan, 0.25], [nan] * 3], [[nan] * 3, [nan, nan, 1]]])
    np.testing.assert_equal(maps.curiosity, [[[0.5, nan, 2.5], [nan] * 3], [[nan] * 3, [nan, nan, 1]]])


def test_a_real_deep_sea_map_is_a_triangle(tmp_path):
    icm.train("DeepSea-v0", 4096, out=tmp_path, settings={"env.kwargs.size": 5, "curiosity.kind": "none"})
    (maps,) = study_runs([tmp_path]).tasks[0].maps
    assert np.array_equal(np.isfinite(maps.visits[0]), np.tri(5, dtype=bool))
    assert maps.y_down and maps.curiosity is None


def test_a_real_mountain_car_map_spans_its_valley(tmp_path):
    icm.train("MountainCar-v0", 4096, out=tmp_path)
    (maps,) = study_runs([tmp_path]).tasks[0].maps
    assert maps.x.low < -0.52 < maps.x.high < 0.6 and -0.07 < maps.y.low < 0 < maps.y.high
    assert np.nansum(maps.visits * maps.curiosity, axis=(1, 2)) == pytest.approx([1, 1])
