"""Which columns a learned model leaves out of cells."""

import numpy as np
import pytest
import torch

from benchmarks.tasks.switched_noise import Radio, Scanner, Television
from benchmarks.tasks.tuning import Hanoi, IcyYard
from icm.exploration.column_model import Steps, learned_roles
from icm.exploration.column_roles import can_be_stilled
from icm.learners.cloning import Cloning
from tests.exploration.tasks import Field
from tests.exploration.test_cells import READ, cells_of
from tests.support import trainer_for

COUNT = 3000


def roles_of(before, actions, after, discrete, seed):
    steps = Steps(*(np.column_stack(part).astype(np.float32) for part in (before, [actions], after)))
    roles = learned_roles(steps, np.array([*discrete, True]), np.ones(len(discrete), bool), seed)
    return [np.flatnonzero(mask).tolist() for mask in roles]


@pytest.mark.parametrize("seed", range(3))
def test_what_the_action_reaches_through_other_columns_stays(seed):
    rng = np.random.default_rng(seed)
    actions, (throttle, speed, place, time, tide, noise) = rng.integers(2, size=COUNT), rng.normal(size=(6, COUNT))
    before = throttle, speed, place, time, tide, noise
    after = throttle + actions - 0.5, speed + throttle / 9, place + speed / 9, time + 0.1, tide + np.sin(time) / 9
    assert roles_of(before, actions, (*after, rng.normal(size=COUNT)), [False] * 6, seed) == [[3, 4], [5]]


def test_a_short_cycle_stays_and_a_counter_does_not():
    rng = np.random.default_rng(0)
    actions, place, time = rng.integers(2, size=COUNT), *rng.integers(70, size=(2, COUNT))
    before, after = (place, time % 7, time), (place + actions, (time + 1) % 7, time + 1)
    assert roles_of(before, actions, after, [False] * 3, 0) == [[2], []]


def test_an_action_stills_a_column_only_if_chance_would_have_moved_it():
    time, actions = np.arange(600), np.append(np.arange(597) % 3, [3] * 3)
    door, rare, slow_clock = (actions == 1) & (time % 4 == 0), time < 2, time % 7 == 0
    stilled = can_be_stilled(np.column_stack([door, rare, slow_clock]), actions[:, None])
    assert stilled.tolist() == [True, False, False]


def test_routes_are_joined_whatever_a_counter_shows_but_waiting_is_still_cloned():
    cells, rows = cells_of(Field), np.array([[1, 2, 0.1, 0, 0], [1, 2, 0.9, 0, 0]], np.float32)
    assert [len(set(cells.states(rows, timeless))) for timeless in (True, False)] == [1, 2]


@pytest.mark.parametrize("seed", range(3))
def test_flags_of_a_place_on_ice_are_no_noise(seed):
    rng = np.random.default_rng(seed)
    actions, place = rng.integers(2, size=COUNT), rng.integers(20, size=COUNT)
    later = (place + actions * rng.integers(3, size=COUNT) - rng.integers(2, size=COUNT)) % 20
    assert roles_of(np.eye(20)[:, place], actions, np.eye(20)[:, later], [True] * 20, seed)[1] == []


@pytest.mark.parametrize(("is_scenery", "noise"), [(True, []), (False, [1, 2, 3])])
def test_what_comes_into_view_is_no_noise_if_it_does_so_again(is_scenery, noise):
    rng = np.random.default_rng(0)
    scenery, (actions, facing) = rng.normal(size=(3, COUNT)), rng.integers([[2], [COUNT // 3]], size=(2, COUNT))
    seen = scenery[:, facing + actions + 1] if is_scenery else rng.normal(size=(3, COUNT))
    before, after = (facing % 2, *scenery[:, facing]), ((facing + actions) % 2, *seen)
    assert roles_of(before, actions, after, [True, False, False, False], 0)[1] == noise


@pytest.mark.parametrize(
    ("task", "noise"), [(Radio, [3, 4, 5, 6]), (Scanner, [4, 5, 6, 7, 8, 9]), (Hanoi, []), (IcyYard, [])]
)
def test_noise_that_an_action_switches_on_is_found_and_hard_rules_are_not(task, noise):
    cells = cells_of(task)
    assert np.flatnonzero(cells.noise | cells.clock).tolist() == noise


def test_a_patch_of_noise_is_hidden_from_cells_and_curiosity_but_not_from_the_policy():
    with trainer_for(Television, READ) as trainer:
        trainer.update()
        cells, inputs = trainer.aids.visits.cells, trainer.curiosity.inputs
        ((name, pictures),) = trainer.experience.observations(np.arange(1600)).items()
    pictures = torch.from_numpy(pictures)
    assert pictures[..., -9:, :9].any() and not inputs.of({name: pictures})[name][..., -9:, :9].any()
    assert cells.noise_masks()[name][:, :24].mean() < 0.02 and not cells.projects_pictures
    assert len(set(cells.keys(cells.rows({name: pictures.numpy()})))) < 50


def test_pictures_with_noise_are_cloned_for_longer():
    with trainer_for(Television, READ | {"policy.image_features": 16}) as trainer:
        trainer.update()
        counts, rng = [], np.random.default_rng(0)
        for cells in (None, trainer.aids.visits.cells):
            cloning = Cloning(trainer.policy, trainer.ppo.optimizer, trainer.experience, False)
            cloning.learn_episodes([np.arange(20)], 1 / 16, cells, rng)
            counts.append(cloning.optimizer.steps - trainer.ppo.optimizer.steps)
    assert counts == [2, 8]


class LateRadio(Radio):
    """It works only from the run's step 4,000 on."""

    taken = 0

    def step(self, action):
        self.taken += 1
        self.noise = self.taken > 4000
        return super().step(action)


@pytest.mark.parametrize(("kind", "found"), [("icm", 4), ("constant", 0)])
def test_noise_that_begins_late_is_found_then_by_the_model_alone(kind, found):
    with trainer_for(LateRadio, READ | {"curiosity.kind": kind}) as trainer:
        while trainer.update().step < 15_000:
            pass
        assert trainer.aids.visits.cells.noise.sum() == found
        assert (len(trainer.team.explorer.archive) < 120) == bool(found)
