import pytest

import icm
from icm.config.schedule import value_at
from tests.support import ENGINES, SMALL, outcome, rows


def test_values_are_spread_evenly():
    assert [value_at([4, 0, 2], share) for share in (0, 0.25, 0.5, 0.75, 1, 1.2)] == [4, 2, 0, 1, 2, 2]
    assert value_at([3], 0.7) == 3


def test_each_update_logs_its_values(tmp_path):
    schedule = {"entropy": [0.04, 0], "clip": [0.1, 0.3, 0.3], "bonus": [0, 0.4]}
    icm.train("CartPole-v1", 256, 0, tmp_path, SMALL | {"schedule": schedule})
    tags = ("ppo/entropy_coef", "ppo/clip", "curiosity/scale")
    logged = [float(row[tag]) for tag in tags for row in rows(tmp_path / "progress.csv")]
    assert logged == pytest.approx([0.04, 0.03, 0.02, 0.01, 0.1, 0.2, 0.3, 0.3, 0, 0.1, 0.2, 0.3])


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("name", "key"), [("entropy", "ppo.entropy_coef"), ("clip", "ppo.clip"), ("bonus", "curiosity.scale")]
)
def test_one_value_is_that_setting(tmp_path, engine, name, key):
    for place, changes in enumerate(({f"schedule.{name}": 0.03}, {key: 0.03}, {})):
        settings = SMALL | {"engine": engine, "curiosity.decay": 0, "ppo.lr": 0.01} | changes
        icm.train("CartPole-v1", 128, 0, tmp_path / str(place), settings)
    assert outcome(tmp_path / "0") == outcome(tmp_path / "1") != outcome(tmp_path / "2")
