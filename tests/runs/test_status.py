from types import SimpleNamespace

from icm.config import load_settings
from icm.rollout.updates import Update
from icm.runs import status


def test_a_slow_start_drops_out_of_the_speed_and_the_time_left(monkeypatch):
    now = 0.0
    monkeypatch.setattr(status, "time", SimpleNamespace(perf_counter=lambda: now))
    shown = status.Status(SimpleNamespace(settings=load_settings(), progress=SimpleNamespace(step=0)))
    lines = []
    for number in range(1, 21):  # the first update takes 100 s, and each later one 1 s
        now, update = 99.0 + number, Update(1000 * number, 80_000, {}, [], None)
        shown.is_due(update, 0)
        lines.append(shown.line(update))
    assert lines[0] == "1000/80k steps  10/s  return -  2:11:40 left"
    assert lines[-1] == "20k/80k steps  1000/s  return -  0:01:00 left"
