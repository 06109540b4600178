import numpy as np
import pytest
from gymnasium import spaces

from icm.envs.spaces.observations import ObservationLayout
from icm.exploration.cells import Cells, Columns
from icm.exploration.projection import pooled, slow_directions
from tests.exploration.tasks import Field
from tests.support import trainer_for

READ = {"rollout.num_steps": 1600, "ppo.epochs": 1}


def cells_of(env, settings=None):
    with trainer_for(env, READ | (settings or {})) as trainer:
        trainer.update()
    return trainer.aids.visits.cells


@pytest.mark.parametrize("settings", [{}, {"env.frame_stack": 3}, {"env.num_envs": 4, "rollout.num_steps": 400}])
def test_a_clock_and_noise_are_left_out_and_amounts_are_two_steps_wide(settings):
    cells = cells_of(Field, settings)
    assert (cells.clock.tolist(), cells.noise.tolist()) == ([0, 0, 1, 0, 0], [0, 0, 0, 1, 0])
    rows = np.array([[0, 0, 0, 0, 0], [0.5, -0.5, 1, 3, 0], [1.3, 0, 0, 0, 0]], np.float32)  # a typical step is 0.63
    assert cells.bins(rows).tolist() == [[0] * 5, [0] * 5, [1, 0, 0, 0, 0]]


def test_noise_that_is_switched_on_later_is_left_out_then():
    cells, rng = cells_of(Field), np.random.default_rng(0)
    assert not cells.noise[4]
    rows = np.concatenate([rng.uniform(-1, 1, (1000, 3)).cumsum(0), rng.normal(size=(1000, 2))], axis=1, dtype="f")
    cells.note(rows[:-1], rows[1:])
    assert cells.noise.tolist() == [0, 0, 0, 1, 1]


def test_a_flag_in_a_float_counts_from_its_first_move():
    steps = np.random.default_rng(0).choice([-0.25, 0.25], 500)
    rows = np.stack([steps.cumsum(), np.zeros(500)], axis=1).astype(np.float32)
    columns = Columns(ObservationLayout(spaces.Box(-99, 99, (2,))))
    cells = Cells.found_in(columns, rows[:-1], steps[1:, None], rows[1:], np.arange(499))
    pair = np.array([[0.5, 0], [0.5, 1]], np.float32)
    assert cells.bins(pair).tolist() == [[2, 0], [2, 0]]
    assert cells.note(pair[:1], pair[1:]) and cells.bins(pair).tolist() == [[2, 0], [2, 1]]


def test_a_gauge_that_only_falls_is_left_out():
    moves = np.random.default_rng(0).choice([-1.0, 0, 1], (5, 100))
    rows = np.stack([moves.cumsum(1), 100 - np.abs(moves).cumsum(1)], axis=2).astype(np.float32)
    before, after = rows[:, :-1].reshape(-1, 2), rows[:, 1:].reshape(-1, 2)
    columns = Columns(ObservationLayout(spaces.Box(-100, 100, (2,))))
    cells = Cells.found_in(columns, before, moves[:, 1:].reshape(-1, 1), after, np.tile(np.arange(99), 5))
    assert cells.clock.tolist() == [False, True]


def test_the_slowest_direction_is_found_among_many_fast_ones():
    rng = np.random.default_rng(0)
    slow = np.sin(np.arange(2000) / 100)
    rows = np.column_stack([slow, rng.normal(size=(2000, 14))]) @ rng.normal(size=(15, 15))
    first = rows @ slow_directions(rows[:-1], rows[1:])[:, 0]
    assert abs(np.corrcoef(first, slow)[0, 1]) > 0.99


def test_pooling_sums_blocks():
    assert pooled(np.ones((1, 2, 24, 3), np.uint8)).tolist() == [[2] * (2 * 12 * 3)]


@pytest.mark.parametrize(("env", "changes"), [("MiniGrid-MultiRoom-N2-S4-v0", True), ("MiniGrid-Empty-6x6-v0", False)])
def test_starts_that_never_recur_are_noticed(env, changes):
    with trainer_for(env, READ | {"env.max_episode_steps": 20}) as trainer:
        trainer.update()
    assert (trainer.team.explorer.new_starts > 0.1) == changes


def test_when_cells_explode_what_is_steered_is_widened_and_what_flickers_is_left_out():
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=(4000, 1)).astype(np.float32)
    place, keys = np.cumsum(np.append(0, 2 * actions - 1)), np.arange(4001) // 1500
    sprite = np.cumsum(rng.random(4001) < 0.3) % 4
    rows = np.stack([place, keys, sprite], 1, dtype=np.float32)
    columns = Columns(ObservationLayout(spaces.Box(-999, 999, (3,))))
    cells = Cells.found_in(columns, rows[:-1], actions, rows[1:], np.arange(4000))
    probes = np.array([[0, 0, 0], [1, 0, 0], [9, 0, 0], [0, 1, 0], [0, 0, 3]], np.float32)

    def apart_from_the_first():
        return (cells.keys(probes[1:]) != cells.keys(probes[:1])).tolist()

    assert apart_from_the_first() == [True] * 4
    for _ in range(20):
        cells.lengthen_stay()
    assert apart_from_the_first() == [False, True, True, False]
