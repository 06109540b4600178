import numpy as np
import pytest
import torch

from icm.curiosity.episodic.gates import Elliptical, FirstVisit, NoveltyDifference, fingerprints


def column(*values):
    return np.array(values)[:, None]


def test_a_first_visit_counts_the_start_lasts_across_rollouts_and_ends_with_the_episode():
    gate = FirstVisit(1)
    assert gate(column(0, 1, 0), column(1, 0, 2), column(True, False, False)).ravel().tolist() == [1, 0, 1]
    assert gate(column(2, 0, 1), column(1, 1, 2), column(False, True, False)).ravel().tolist() == [0, 1, 1]


def test_environments_do_not_share_visits():
    before, after, starts = np.array([[0, 0], [1, 2]]), np.array([[1, 2], [2, 2]]), np.array([[1, 1], [0, 0]])
    assert FirstVisit(2)(before, after, starts).tolist() == [[1, 1], [1, 0]]


def test_a_fingerprint_sees_every_part_of_the_newest_frame_only():
    obs = {
        "vector": torch.tensor([[0.0, 1], [5, 1], [0, 2], [0, 1]]),
        "codes": torch.tensor([[1, 1], [2, 1], [1, 1], [1, 3]]),
    }
    prints = fingerprints(obs, frames=2)
    assert (prints == prints[0]).tolist() == [True, True, False, False]


def test_on_one_hot_features_the_ellipse_counts_visits():
    places = np.eye(3)[[0, 1, 1, 0, 1, 2]][:, None]
    bonus = Elliptical(1, 3, ridge=0.5)(places[:-1], places[1:], column(True, False, False, False, False))
    assert bonus.ravel().tolist() == pytest.approx([1 / 0.5, 1 / 1.5, 1 / 1.5, 1 / 2.5, 1 / 0.5])


def test_the_ellipse_matches_a_direct_solve_and_restarts_with_the_episode():
    features, starts = np.random.default_rng(0).normal(size=(21, 1, 4)), np.arange(20)[:, None] % 12 == 0
    expected = []
    for step in range(20):
        past, now = features[step - step % 12 : step + 1, 0], features[step + 1, 0]
        expected.append(now @ np.linalg.solve(past.T @ past + 0.1 * np.eye(4), now))
    np.testing.assert_allclose(Elliptical(1, 4, 0.1)(features[:-1], features[1:], starts).ravel(), expected, rtol=1e-5)


def test_the_difference_pays_for_rising_novelty_within_an_episode():
    difference = NoveltyDifference(1, 0.5)
    assert difference(column(4.0, 8, 1), column(True, False, False)).ravel().tolist() == [2, 6, 0]
    assert difference(column(10.0, 2), column(False, True)).ravel().tolist() == [9.5, 1]
