import numpy as np

import icm
from icm.analysis.study import study_runs
from tests.rover import ROVER, VECTOR, Telling
from tests.support import SMALL, cli


def test_a_share_is_zero_until_its_reason_first_occurs(tmp_path):
    reasons = ["crash"] * 5 + ["goal"]
    icm.train(lambda: Telling(reasons), 36, 0, tmp_path, SMALL | {"rollout.num_steps": 12, "env.info_keys": ["t"]})
    (task,) = study_runs([tmp_path]).tasks
    charts = {chart.title: chart for chart in task.charts}
    drawn = {line.pen.label: line for line in charts["How episodes ended"].lines} | {
        "info: t": charts["info: t"].lines[0]
    }
    wanted = {"crash": [1, 0.25, 0], "goal": [0, 0.75, 1], "info: t": [2, 2, 2]}
    np.testing.assert_equal({title: line.y for title, line in drawn.items()}, wanted)
    assert drawn["info: t"].x.tolist() == [12, 24, 36]


def test_other_weights_make_another_task_on_the_page(tmp_path):
    for name, weights in (("a", [1, 0]), ("b", [0, 1])):
        icm.train(ROVER, 128, 0, tmp_path / name, SMALL | VECTOR | {"env.reward_weights": weights})
    assert cli("report", tmp_path, "--html", tmp_path / "page.html").exit_code == 0
    assert (tmp_path / "page.html").read_text().count("<h3>Reward component effort</h3>") == 2


def test_nothing_is_drawn_for_the_time_before_any_reason_was_given(tmp_path):
    icm.train(lambda: Telling([None] * 7 + ["goal"]), 24, 0, tmp_path, SMALL | {"rollout.num_steps": 12})
    (chart,) = (chart for chart in study_runs([tmp_path]).tasks[0].charts if chart.name == "endings")
    (line,) = (line for line in chart.lines if line.pen.label == "terminated")
    assert (line.x.tolist(), line.y.tolist()) == ([24], [0.75])
