import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import icm
from icm.curiosity.episodic.places import nearby_rows
from icm.curiosity.transitions import successor_rows
from icm.runs.saved import SavedRun
from tests.support import SMALL, trainer_for

PLACES = {"curiosity.kind": "constant", "curiosity.episodic": "places"}


class Rooms(gym.Env):
    """The first four numbers name a room, which changes every 32 steps. The other four are a view that never rests."""

    observation_space, action_space = spaces.Box(-9, 9, (8,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = -1
        return self.step(0)[0], {}

    def step(self, action):
        self.t += 1
        return np.append(np.eye(4)[self.t // 32 % 4], self.np_random.normal(size=4)), 0, False, self.t == 128, {}


def test_partners_are_near_and_never_in_another_episode_or_environment():
    starts = torch.zeros(20, 3, dtype=torch.bool)
    starts[8, 1] = True
    torch.manual_seed(0)
    rows, partners = nearby_rows(successor_rows(starts), 3, 4, 2000)
    assert set((partners - rows).tolist()) == set(range(-12, 13, 3)) - {0}
    assert ((rows // 3 < 8) == (partners // 3 < 8))[rows % 3 == 1].all()


def test_a_new_room_pays_and_a_new_view_of_the_same_room_does_not():
    own = {"curiosity.place_span": 4, "curiosity.place_size": 4, "curiosity.epochs": 30, "curiosity.lr": 0.01}
    with trainer_for(Rooms, PLACES | own | {"rollout.num_steps": 512}) as trainer:
        for _ in range(4):
            trainer.update()
    novelty = trainer.curiosity.last_novelty.view(4, 4, 32).mean(0)  # by room, and by the step within it
    assert (novelty[:3, 0] > 2 * novelty[:3, 28]).all()


def test_learning_stops_at_the_given_step():
    with trainer_for(Rooms, {"curiosity.episodic": "places", "curiosity.learn_steps": 128}) as trainer:
        for _ in range(4):
            trainer.update()
    assert trainer.curiosity.optimizer.steps == trainer.curiosity.places.optimizer.steps == 2


def test_init_from_carries_the_places_over(tmp_path):
    icm.train(Rooms, 64, 0, tmp_path, SMALL | PLACES)
    saved = SavedRun(tmp_path).state["curiosity"]["places"]["features"]
    with trainer_for(Rooms, PLACES | {"init_from": tmp_path, "seed": 1}) as trainer:
        torch.testing.assert_close(dict(trainer.curiosity.places.features.state_dict()), saved)


def test_episodes_of_one_step_teach_no_places():
    with trainer_for(Rooms, PLACES | {"env.max_episode_steps": 1}) as trainer:
        trainer.update()
    assert trainer.curiosity.places.optimizer.steps == 0


def test_places_that_diverge_are_named_at_once():
    with (
        trainer_for(Rooms, PLACES | {"curiosity.lr": 1e30, "curiosity.epochs": 4}) as trainer,
        pytest.raises(icm.RunError, match="At step 64: the curiosity update left weights that are NaN"),
    ):
        trainer.update()
