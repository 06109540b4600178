from array import array

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from icm.envs.spaces.observations import ObservationLayout
from icm.envs.spaces.spaces import Spaces
from icm.experience.store import Experience
from icm.exploration.archive import Archive
from icm.exploration.cells import Cells, Columns
from icm.exploration.returning import Returning
from icm.learners.lessons import direct_rows
from tests.experience.lines import LINE, new_store, walked


def new_archive(max_bytes=1e6, store=None):
    blank = np.zeros((2, 1), np.float32)
    columns = Columns(ObservationLayout(spaces.Discrete(1000)))
    return Archive(Cells.found_in(columns, blank, blank, blank, np.arange(2)), store or new_store(), max_bytes)


def add(archive, moves, seed=0):
    return add_trace(archive, walked(moves, seed))


def add_trace(archive, trace):
    store = archive._experience
    first_row = store.end
    store.add(trace, "a")
    return archive.add(trace, archive.cells.rows(trace.obs), first_row)


def routes(archive):
    places = archive.state_dict()["rows"][:, 0] - 500
    return {int(place): archive.route_to(cell).actions[:, 0].tolist() for cell, place in enumerate(places)}


@pytest.mark.parametrize(("splices", "far"), [(True, [3, 9]), (False, [1, 1, -1, 1, 1, 9])])
def test_each_cell_keeps_its_shortest_route(splices, far):
    archive = new_archive()
    archive.splices = splices
    assert [add(archive, [3], seed=7), add(archive, [1, 1, -1, 1, 1, 9], seed=8), add(archive, [2])] == [2, 3, 0]
    assert routes(archive) == {0: [], 3: [3], 1: [1], 2: [2], 12: far}
    assert archive.route_to(4).seed == (7 if splices else 8)


@given(st.lists(st.lists(st.integers(-9, 9), min_size=1, max_size=30), min_size=1, max_size=12), st.booleans())
def test_every_route_leads_to_its_cell_within_the_cap_and_after_a_reload(walks, splices):
    store = new_store()
    archive, copy = new_archive(3000, store), new_archive(store=store)
    archive.splices = splices
    for moves in walks:
        add(archive, moves)
        assert archive.nbytes <= 3000
    archive.rekey()
    copy.load_state_dict(archive.state_dict())
    assert routes(copy) == routes(archive) != {}
    assert all(sum(route) == place for place, route in routes(archive).items())


def test_seldom_visited_cells_are_picked_most():
    archive = new_archive()
    for _ in range(20):
        add(archive, [1])
    add(archive, [1, 1])
    assert [archive.pick(np.random.default_rng(0)) for _ in range(3)] == [2, 2, 2]


def test_a_route_that_the_store_has_forgotten_is_none_unless_it_was_taken_again():
    archive = new_archive(store=new_store(1000))
    add(archive, [5, 1])
    for _ in range(30):
        add(archive, [5])
    assert archive.route_to(1).actions.tolist() == [[5]] and archive.route_to(2) is None


@pytest.mark.parametrize(("rewards", "steps"), [([0, 0, 0, 0, 1], [0, 3, 4]), ([0, 1, 0, 0, 1], [0, 1, 2, 3, 4])])
def test_a_cloned_episode_skips_its_loops_unless_they_paid(rewards, steps):
    store = new_store()
    episode = store.add(walked([1, 1, -1, 2, 1], rewards=rewards, end="terminal"), "a")
    assert direct_rows(episode, store, new_archive().cells).tolist() == steps


def test_a_new_cell_is_not_kept_waiting_where_observations_are_wide():
    blank, rng = np.zeros((2, 40_000), np.float32), np.random.default_rng(0)
    layout = ObservationLayout(spaces.MultiBinary(40_000))
    columns, store = Columns(layout), Experience(Spaces(layout, LINE.actions), 1e7)
    archive = Archive(Cells.found_in(columns, blank, blank[:, :1], blank, np.arange(2)), store, 1e9)
    for places in (3, 4):
        trace = walked([1] * (places - 1))._replace(obs={"vector": np.eye(places, 40_000, dtype=np.float32)})
        add_trace(archive, trace)
        picked = [archive.pick(rng) for _ in range(10)]
    assert 3 in picked


@pytest.mark.parametrize("seed", range(8))
def test_a_return_is_judged_rightly_when_its_own_replay_makes_the_archive_shrink(seed):
    archive = new_archive()
    for place in range(1, 9):
        add(archive, [place])
    archive.visits[:3] = array("q", [2, 2, 2])

    class ShrinkingCourse:
        steps_left = 0

        def follow(self, route):
            archive._shrink()
            return walked(route.actions[:, 0].astype(int).tolist(), route.seed)

    Returning(archive, archive._experience.spaces.actions).excursion(ShrinkingCourse(), 9, np.random.default_rng(seed))
    assert len(archive) == 6 and max(archive.lengths) == 1
