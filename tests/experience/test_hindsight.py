import shutil
from itertools import pairwise

import numpy as np
import pytest

import icm
from icm.experience.goal_map import MOST_SQUARES, GoalMap
from tests.exploration.tasks import Yard
from tests.support import outcome, rows, trainer_for

QUICK = {"rollout.num_steps": 512, "ppo.epochs": 4, "ppo.mini_batch_num": 4}


def mapped(*corners):
    """Walked in steps of 1, from the centre of one square to the next."""
    legs = (np.linspace(one, two, np.abs(np.subtract(one, two)).sum(), False) for one, two in pairwise(corners))
    path = np.concatenate([*legs, corners[-1:]]).round() + 0.5
    goal_map = GoalMap(2)
    goal_map.add(path[:-1], path[1:])
    return goal_map


def heading(goal_map, place, goal):
    return goal_map.headings(np.array([place]), np.array([goal]), np.zeros(1, int))[0].tolist()


@pytest.mark.parametrize(
    ("place", "goal", "expected"),
    [
        ((0.5, 0.5), (2.5, 0.5), [0, 1]),  # away from it, round the wall
        ((0.5, 0.5), (9, 0.5), [0, 1]),  # a goal off the map counts as the nearest square
        ((0.5, 4.5), (2.5, 0.5), [1, 0]),
        ((0.5, 3.5), (0.5, 0.5), [0, -1]),  # back along the way that was walked
        ((0.1, 0.1), (0.4, 0.5), [0.6, 0.8]),  # straight at it, once it is near
    ],
)
def test_headings_in_a_hairpin(place, goal, expected):
    assert heading(mapped((0, 0), (0, 4), (2, 4), (2, 0)), place, goal) == pytest.approx(expected)


def test_a_goal_that_no_known_way_leads_to_gives_no_heading():
    goal_map, island = mapped((0, 0), (0, 4)), np.array([[9.5, 9.5]])
    goal_map.add(island, island)
    assert heading(goal_map, (0.5, 0.5), island[0]) == [0, 0]


def test_a_long_way_widens_the_squares():
    goal_map = mapped((-MOST_SQUARES, 0), (2 * MOST_SQUARES, 0))
    assert goal_map.width == 4 and heading(goal_map, (2, 2), (-MOST_SQUARES, 2)) == [-1, 0]


def test_it_learns_the_way_to_goals_behind_a_wall(tmp_path):
    def successes(switch):
        parts = {"hindsight": switch, "returning": False, "backward_starts": False, "imitation": False}
        icm.train(Yard, 45_000, 0, tmp_path / switch, {"exploration": parts, "replay.ratio": 0})
        return sum(float(row["return"]) for row in rows(tmp_path / switch / "episodes.csv"))

    # Over the whole run, since the final rate turns on the processor's rounding.
    assert successes("auto") > 1.3 * successes("false")


@pytest.mark.parametrize(
    ("settings", "relabels"),
    [({}, True), ({"env.num_envs": 3}, True), ({"env.kwargs.delay": 2}, False), ({"env.frame_stack": 2}, False)],
)
def test_only_steps_that_act_at_once_are_relabelled_and_a_resume_is_exact(tmp_path, settings, relabels):
    icm.train(Yard, 8000, 0, tmp_path / "alone", QUICK | {"checkpoint": {"every_steps": 1, "keep": 99}} | settings)
    assert any(row.get("exploration/hindsight_loss") for row in rows(tmp_path / "alone/progress.csv")) == relabels
    killed = shutil.copytree(tmp_path / "alone", tmp_path / "killed")
    for checkpoint in sorted((killed / "checkpoints").iterdir())[1:]:
        shutil.rmtree(checkpoint)
    icm.resume(killed)
    assert outcome(killed) == outcome(tmp_path / "alone")


class Rink(Yard):
    """A puck with momentum, which rebounds from the sides."""

    def reset(self, seed=None, options=None):
        self.speed = np.zeros(2, np.float32)
        return super().reset(seed)

    def step(self, action):
        self.speed = self.speed + 0.3 * action
        self.speed = np.where(abs(self.place + self.speed - 5) > 5, -0.8 * self.speed, self.speed)
        self.place, self.steps = (self.place + self.speed).clip(0, 10), self.steps + 1
        return self.seen(), 0.0, False, self.steps == 100, {"is_success": False}


def test_a_rebound_is_not_taken_for_a_push_towards_the_goal():
    with trainer_for(Rink, {"rollout.num_steps": 4096, "exploration.returning": False}) as trainer:
        trainer.update()
        chosen, vector = trainer.team.relabelling.hindsight.relabelled(1000, np.random.default_rng(0))
        leaves = {leaf.name: leaf.columns for leaf in trainer.policy.spaces.observations.leaves}
    towards = vector[:, leaves["desired_goal"]] - vector[:, leaves["achieved_goal"]]
    assert ((towards * trainer.experience.steps.take("action", chosen).clip(-1, 1)).sum(1) > 0).mean() > 0.95


@pytest.mark.parametrize("unit", [1e-25, 1, 1e20])
def test_a_tiny_first_move_among_far_places_is_mapped_in_any_units(unit):
    goal_map, places = GoalMap(3), np.array([[2, 0, 0], [0, 2, 1], [1, 1, 2]], np.float32) * np.float32(unit)
    goal_map.add(places, places + np.array([[0, 0, 1e-9], [1e-9, 0, 0], [0, 0, 0]], np.float32) * np.float32(unit))
    goal_map.add(places[:1], places[1:2])
    assert heading(goal_map, places[0], places[1]) == pytest.approx([-2 / 3, 2 / 3, 1 / 3], abs=1e-4)


def test_where_it_is_named_and_cannot_work_the_run_says_so(tmp_path, caplog):
    icm.train(Yard, 2048, 0, tmp_path, QUICK | {"env.frame_stack": 2, "exploration.hindsight": True})
    assert "exploration.hindsight stays off" in caplog.text
