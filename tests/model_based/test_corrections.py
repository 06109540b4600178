import gymnasium as gym
import numpy as np
import pytest

from icm.config.adapt import AdaptSettings
from icm.envs.tasks.icy_grid import IcyGrid
from icm.model_based.corrections import Corrections
from icm.model_based.learned import LearnedEnv
from icm.model_based.simulated import SimulatedModel
from icm.model_based.steps import StepLayout
from tests.model_based.lines import SettableLine, doubled_line

LINE = StepLayout(1, (), gym.spaces.Discrete(2))


def taught(steps, layout=LINE, **settings):
    """`steps` holds (state, action, gap)."""
    corrections = Corrections(
        layout, AdaptSettings(**{"fit_steps": 200, "hidden": [16], "lr": 0.03} | settings), seed=0
    )
    if steps:
        inputs = [layout.input_of(np.array(state, float), action) for state, action, _ in steps]
        corrections.learn(np.stack(inputs), np.array([gap for *_, gap in steps], float))
    return corrections


def corrected(corrections, build=SettableLine):
    env = SimulatedModel(build(), build(), build, ("real", "model")).corrected(corrections)
    env.reset(seed=0)
    return env


def test_only_the_same_action_near_a_wrong_step_is_penalised():
    steps = [([0], 1, [0.3, 0.4, 0]), ([10], 1, [0.6, 0.8, 0])]  # errors of 0.5 and 1
    corrections = taught(steps, corrections="penalty", threshold=0.5, radius=2, penalty=7)
    asked = [(10, 1), (12, 1), (12.01, 1), (10, 0), (0, 1)]
    assert [corrections.cost(LINE.input_of(np.array([x]), action)) for x, action in asked] == [7, 7, 0, 0, 0]


def test_the_penalty_changes_the_reward_and_not_the_move():
    env = corrected(taught([([1], 1, [5, 0, 0])], corrections="penalty", penalty=7))
    assert [(obs.item(), reward) for obs, reward, *_ in map(env.step, (1, 1, 1))] == [(1, 1), (2, 2 - 7), (3, 3)]


def test_angles_come_round():
    layout = StepLayout(2, (0,), gym.spaces.Box(-2, 2, (1,)))
    np.testing.assert_allclose(layout.input_of(np.array([2.5 * np.pi, 7]), [0.5]), [1, 7, 0, 0.5], atol=1e-12)
    np.testing.assert_allclose(layout.wrapped(np.array([2 * np.pi - 0.1, 7, 7, 0])), [-0.1, 7, 7, 0])


def test_the_residual_starts_at_zero():
    env = corrected(taught([]))
    assert [(obs.item(), reward) for obs, reward, *_ in map(env.step, (1, 1, 0))] == [(1, 1), (2, 2), (1, 1)]


def test_the_residual_learns_from_inputs_far_from_zero_and_leaves_right_parts_alone():
    steps = [([1000 + x], 0, [0.01 * x, 0, 0]) for x in np.linspace(-1, 1, 41)]
    gap = taught(steps).residual.predict(LINE.input_of(np.array([1000.5]), 0))
    assert gap[0] == pytest.approx(0.005, abs=5e-4)
    assert gap[1:].tolist() == [0, 0]


def test_the_residual_moves_the_state_pays_and_ends_beneath_the_models_own_wrapper():
    env = corrected(taught([([0], 1, [0.5, -3, 1]), ([0], 0, [0, 0, 0])]), doubled_line)
    obs, reward, terminated, *_ = env.step(1)
    assert (env.unwrapped.x, obs.item(), reward) == pytest.approx((1.5, 3, 1 - 3), abs=0.02)
    assert terminated


def test_on_a_grid_the_residual_moves_by_cells_and_never_off_it():
    layout = StepLayout(2, (), gym.spaces.Discrete(4))
    env = corrected(taught([([4, 4], 0, [-2, 0, 0, 0]), ([0, 4], 0, [-2, 0, 0, 0])], layout), lambda: IcyGrid(False))
    reached = [(env.unwrapped.set_state((x, 4)), env.step(0)[0].tolist())[1] for x in (4, 0)]
    assert reached == [[3, 4], [1, 4]]


def test_what_the_residual_has_mended_is_not_penalised():
    steps = [([0], 1, [2, 0, 0]), ([5], 1, [2, 0, 0]), ([5], 1, [-2, 0, 0])]  # no function fits both of the last two
    corrections = taught(steps, corrections="penalty, residual", threshold=0.5)
    assert [corrections.cost(LINE.input_of(np.array([x]), 1)) for x in (0, 5)] == [0, 10]


def test_a_learned_model_walks_its_categories_from_real_states_up_to_the_horizon():
    cells, actions, hot = gym.spaces.Discrete(3, start=5), gym.spaces.Discrete(1), np.eye(3)
    ring = [(hot[cell], 0, [*(hot[(cell + 1) % 3] - hot[cell]), cell, 0]) for cell in range(3)]
    env = LearnedEnv(cells, actions, taught(ring, StepLayout(3, (), actions), model="learned"), horizon=2)
    firsts = {int(env.reset(seed=seed)[0]): seed for seed in range(20)}
    assert firsts.keys() == {5, 6, 7}
    env.reset(seed=firsts[6])
    steps = [env.step(0)[:4] for _ in range(2)]
    assert steps == [(7, pytest.approx(1, abs=0.05), False, False), (5, pytest.approx(2, abs=0.05), False, True)]


def distances_to_the_goal(env):
    cells = [(x, y) for x in range(11) for y in range(9)]
    following = {cell: {(env.set_state(cell), tuple(env.step(move)[0]))[1] for move in range(4)} for cell in cells}
    distances = {(10, 4): 0}
    for distance in range(1, 40):
        distances = {cell: distance for cell in cells if following[cell] & distances.keys()} | distances
    return distances


def test_the_ice_lengthens_the_way_from_every_start():
    icy, dry = distances_to_the_goal(IcyGrid()), distances_to_the_goal(IcyGrid(ice=False))
    assert [dry[1, y] for y in range(2, 7)] == [11, 10, 9, 10, 11]
    assert [icy[1, y] for y in range(2, 7)] == [15, 16, 17, 16, 15]
