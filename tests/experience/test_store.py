import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icm.experience.best import BestEpisodes
from icm.experience.returns import Windows, stored_outcomes
from icm.experience.ring import Piece, Ring
from icm.experience.store import REPLAYED, STEP
from tests.experience.lines import new_store, walked
from tests.support import trainer_for
from tests.tiny_envs import Counter


@given(st.lists(st.integers(0, 25), max_size=8))
def test_a_ring_holds_the_newest_rows_under_their_own_numbers(counts):
    ring = Ring({"number": ((), np.int64)}, 10)
    for count in counts:
        ring.append({"number": np.arange(ring.end, ring.end + count)}, count)
    assert (ring.first, ring.end) == (max(sum(counts) - 10, 0), sum(counts))
    assert ring.since(0).columns["number"].tolist() == list(range(ring.first, ring.end))


@pytest.mark.parametrize(("saved", "first"), [([(0, 4), (4, 9)], 2), ([(0, 4), (6, 9)], 6), ([(0, 4)], 9)])
def test_rows_before_a_missing_piece_are_forgotten(saved, first):
    ring = Ring({"number": ((), np.int64)}, 10)
    ring.refill(2, 9, [Piece(start, {"number": np.arange(start, stop)}) for start, stop in saved])
    assert ring.since(0).columns["number"].tolist() == list(range(first, 9)) and ring.end == 9


@pytest.mark.parametrize("max_bytes", [2000, 1e5])
def test_the_store_stays_under_its_cap(max_bytes):
    held = sum(column.nbytes for ring in new_store(max_bytes).rings.values() for column in ring.columns.values())
    assert 0.9 * max_bytes < held <= max_bytes


def test_an_episode_in_pieces_is_one_episode_and_one_route():
    store = new_store()
    assert store.add(walked([1, 2], seed=7), "a") is None
    store.add(walked([9], end="cut"), "b")
    episode = store.add(walked([3], 7, [5], "terminal", start=503, earlier_steps=2), "a")
    assert store.steps.take("action", episode.rows)[:, 0].tolist() == [1, 2, 3]
    route = store.route_through(int(episode.rows[-1]))
    assert (route.seed, route.actions[:, 0].tolist()) == (7, [1, 2, 3])


def test_an_episode_whose_beginning_is_not_held_is_no_route():
    store = new_store()
    assert store.add(walked([3], end="cut", earlier_steps=2), "a") is None
    assert store.route_through(0) is None and store.count == 1


def test_n_step_returns_stop_at_an_ending_and_bootstrap_from_a_cut():
    store = new_store()
    store.add(walked([1] * 4, rewards=[1, 2, 4, 8], end="terminal"), "a")  # rows 0 to 4
    store.add(walked([1], rewards=[16], end="cut"), "a")  # rows 5 and 6
    windows = Windows.of(store, np.array([0, 1, 3, 5]), 3)
    _, later, returns, discounts = windows.returns(*stored_outcomes(store, windows, "reward"), 0.5)
    assert later.tolist() == [3, 4, 4, 6]
    assert (returns.tolist(), discounts.tolist()) == ([3, 6, 8, 16], [0.125, 0, 0, 0.5])


def test_a_last_step_is_drawn_no_more_often_than_another():
    store = new_store()
    store.add(walked([1] * 3, end="terminal"), "a")
    store.add(walked([1], end="terminal"), "a")
    counts = np.bincount(store.draw_steps(8000, np.random.default_rng(0)), minlength=6)
    assert counts == pytest.approx([2000, 2000, 2000, 0, 2000, 0], rel=0.1)


def best_of(returns, count, objective="return", successes=()):
    best = BestEpisodes(new_store(), objective, count)
    for place, score in enumerate(returns):
        trace = walked([1], seed=place, rewards=[score], end="terminal", success=place in successes)
        best.add(best.experience.add(trace, "a"))
    return [episode.seed for episode in best.leading()]


def test_beside_a_deep_penalty_doing_nothing_does_not_lead():
    assert best_of([-50, 0, 0, 1, 0, -5], 6) == [3]
    assert best_of([-50, 0, 0, -40], 6) == [2, 1]
    assert len(best_of([-50, *[0, 1] * 200], 500)) == 200


def test_one_find_leads_a_crowd_and_equal_returns_lead_nowhere():
    assert best_of([0, 0, -5, 50, 1, 0], 4) == [3]
    assert best_of([-200] * 5, 4) == []
    assert best_of([9, 1, 2], 4, "success", successes=[1, 2]) == [2, 1]


def test_once_all_that_are_kept_beat_the_average_the_oldest_goes():
    assert sorted(best_of([-1000, 10, 10, 10, 10, 10], 3)) == [3, 4, 5]


@pytest.mark.parametrize("env", [{}, {"num_envs": 3}, {"num_envs": 2, "subprocesses": True}])
def test_every_step_is_stored_with_the_tasks_own_reward(env):
    class Paid(Counter):
        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, 1000.0 * action, *rest

    with trainer_for(lambda: Paid(length=7), {"env": env, "rollout.num_steps": 800, "total_steps": 6000}) as trainer:
        while not trainer.finished:
            update = trainer.update()
    steps = trainer.experience.steps.since(0).columns
    taken = np.isin(steps["kind"], (STEP, REPLAYED))
    assert taken.sum() == update.step - trainer.envs.probe_steps
    assert (steps["reward"][taken] == 1000 * steps["action"][taken, 0]).all()
    assert set(trainer.team.ledger.steps) == {"walks", "replay", "clone", "trials"}


def test_a_crowd_that_settled_for_a_trifle_does_not_join_many_good_episodes():
    assert len(best_of([0, *[0.5, 0.5, 25] * 200, 4], 1000)) == 201
