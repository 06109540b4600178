import numpy as np
import pytest

from benchmarks.studies import STUDIES
from benchmarks.sweep_results import SWEEPS, boil_down
from icm.analysis.runs import read_run
from icm.sweeps.reading import read_plan
from tests.analysis.made_runs import learns_at, make_run


def test_every_sweep_file_has_a_name_for_each_variant():
    variants = {file.stem: len(read_plan(file).variants) for file in SWEEPS.glob("*.yaml")}
    assert variants == {name: len(study.variants) for name, study in STUDIES.items()}


@pytest.mark.parametrize(("first_success", "episodes"), [(200, 291), (0, 100)])
def test_a_mark_is_passed_by_the_mean_of_a_full_hundred_episodes(tmp_path, first_success, episodes):
    figures = boil_down(read_run(make_run(tmp_path / "run", learns_at(first_success))), "deepsea")
    assert (figures["steps_to_mark"], figures["final_return"]) == (10 * episodes, 1)
    assert np.array(figures["curve"].split(), float)[[0, -1]].tolist() == [first_success == 0, 1]
