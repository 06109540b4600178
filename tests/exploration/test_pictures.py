"""Cells and imitation on pictures."""

import gymnasium as gym
import numpy as np
import pytest

from icm.exploration.projection import controlled_directions, noisy_pixels, slow_directions
from tests.support import trainer_for


def test_the_features_lead_past_a_slower_distraction():
    rng = np.random.default_rng(0)
    place = np.sin(rng.normal(0, 0.3, 2001).cumsum())
    clouds = np.sin(rng.normal(0, 0.05, (2001, 8)).cumsum(0) + np.arange(2001)[:, None] / 30 * rng.random(8))
    rows = np.column_stack([place, clouds])
    before, after, features = rows[:-1], rows[1:], np.outer(place[:-1], [1, -2, 0.5])

    def follows_place(directions):
        return max(abs(np.corrcoef(place[:-1], column)[0, 1]) for column in (before @ directions).T)

    led = controlled_directions(before, after, features)
    assert led.shape == (9, 1) and follows_place(led) > 0.99
    assert follows_place(slow_directions(before, after)) < 0.5


def test_white_noise_is_told_from_a_lamp_that_flickers_a_sprite_and_a_still_wall():
    rng = np.random.default_rng(0)
    pictures = np.zeros((301, 1, 6, 8), np.uint8)
    pictures[:, 0, :2] = rng.integers(256, size=(301, 2, 8))
    pictures[:, 0, 2:4] = rng.integers(256, size=(301, 1, 1))
    pictures[np.arange(301), 0, 4, rng.choice([-1, 1], 301).cumsum() % 8] = 255
    assert noisy_pixels(pictures[:-1], pictures[1:])[0].sum(1).tolist() == [8, 8, 0, 0, 0, 0]


class Dot(gym.Env):
    """A dot on a line, above rows of white noise. Nothing pays. Its brightness changes, so pictures seldom recur."""

    observation_space, action_space = gym.spaces.Box(0, 255, (12, 12), np.uint8), gym.spaces.Discrete(2)

    def shown(self):
        picture = np.zeros((12, 12), np.uint8)
        picture[:6, self.place], picture[8:] = self.brightness, self.np_random.integers(256, size=(4, 12))
        return picture

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps, self.brightness = 5, 0, self.np_random.integers(150, 256)
        return self.shown(), {}

    def step(self, action):
        self.place, self.steps = int(np.clip(self.place + 2 * action - 1, 0, 11)), self.steps + 1
        return self.shown(), 0.0, False, self.steps == 40, {}


@pytest.mark.parametrize(("kind", "is_recut"), [("icm", True), ("constant", False)])
def test_cells_are_cut_anew_by_the_icm_and_the_archive_follows(kind, is_recut):
    settings = {"rollout.num_steps": 512, "curiosity.kind": kind, "curiosity.epochs": 3, "policy.image_features": 16}
    with trainer_for(Dot, settings) as trainer:
        for _ in range(8):
            trainer.update()
        cells = trainer.aids.visits.cells
        first = cells.state_dict()["projection"]
        trainer.update()
    archive = trainer.team.explorer.archive
    assert (cells.state_dict()["projection"] is not first) == is_recut
    assert cells.keys(archive.state_dict()["rows"]).tolist() == list(archive.keys)
    assert [mask[0].sum(1).tolist() for mask in cells.noisy_pixels.values()] == [[0] * 8 + [12] * 4]
