"""The default bonus: what can still be learned."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import icm
from icm.curiosity.lifelong.doubt import Doubt
from icm.experience.doubts import StoredDoubt
from icm.nets.dense import seeded_torch
from tests.exploration.tasks import Lock
from tests.support import trainer_for

KNOWN, RANDOM, LEARNABLE = range(3)


def test_it_is_one_over_the_root_of_the_visits():
    with seeded_torch(0):
        doubt, places = Doubt(32), 3 * torch.randn(3, 32)
    assert doubt(places).tolist() == pytest.approx([1, 1, 1], abs=1e-4)
    doubt(places[[0] * 99 + [1] * 3], visits=True)
    assert doubt(places).tolist() == pytest.approx([1 / 10, 1 / 2, 1], rel=0.03)


def rooms(rng, steps=512):
    """As many steps in each. Two are rings of 4 squares, and one of those shows noise. The third is a ring of 200."""
    room = np.repeat([KNOWN, RANDOM, LEARNABLE], steps)
    size, actions = np.array([4, 4, 200])[room], rng.integers(2, size=len(room))
    place = rng.integers(size)

    def seen(places):
        noise = rng.integers(8, size=(4, len(room))) * (room == RANDOM)
        return np.stack([4 * room + places % size, *noise], axis=1)[:, None]

    return room, (seen(place), actions[:, None], seen(place + 2 * actions - 1), np.ones((len(room), 1), bool))


@pytest.mark.parametrize("seed", range(3))
def test_a_learnable_room_ranks_above_a_known_and_a_random_one_whose_bonus_goes_to_zero(seed):
    settings, rng = {"normalize": "none", "scale": 1}, np.random.default_rng(seed)
    bonus = icm.IntrinsicReward(spaces.MultiDiscrete([208, 8, 8, 8, 8]), spaces.Discrete(2), 1, seed, settings)
    means = []
    for _ in range(20):
        room, batch = rooms(rng)
        scores = bonus.compute(*batch)[:, 0]
        means.append([scores[room == one].mean() for one in range(3)])
        bonus.update(*batch)
    known, random, learnable = means[-1]
    assert learnable > 3 * max(known, random)
    # Noise or none, it falls as 1 / sqrt(visits). Of a square's 2,560, half have faded.
    assert [known, random] == pytest.approx([1280**-0.5] * 2, rel=0.25) and random < means[0][RANDOM] / 2


def test_rows_are_favoured_by_their_squared_doubt():
    with trainer_for(Lock) as trainer:
        trainer.update()
        store = trainer.experience
    rows = np.arange(store.end)
    is_start = store.observations(rows)["codes"][:, 0] == 0
    doubt = StoredDoubt(store, lambda obs: np.where(obs["codes"][:, 0] == 0, 1.0, 3.0))
    share = is_start[doubt.favour(rows, 20_000, np.random.default_rng(0))].mean()
    assert share == pytest.approx(is_start.sum() / (is_start.sum() + 9 * (~is_start).sum()), abs=0.01)


def test_walks_and_the_critic_go_where_the_doubt_is():
    with trainer_for(lambda: Lock(3), {"rollout.num_steps": 1600}) as trainer:
        for _ in range(2):
            trainer.update()
        team, store, rng = trainer.team, trainer.experience, np.random.default_rng(0)
    team.explorer.archive.doubt = doubt = StoredDoubt(store, lambda obs: 1e-6 + (obs["codes"][:, 0] == 1).numpy())
    archive = team.explorer.archive
    np.frombuffer(archive.visits, np.int64)[:] = 10**6
    picked = [archive.lengths[archive.pick(rng)] for _ in range(100)]
    assert picked.count(1) > 2 * picked.count(2)

    def share_replayed():
        return (store.observations(team.replay._draw(10_000, rng))["codes"] == 1).mean()

    team.replay.favour(doubt._replace(doubt_at=lambda obs: 1e-6 + (obs["codes"][:, 0] != 1).numpy()), rng)
    without = share_replayed()
    team.replay.favour(doubt, rng)
    assert share_replayed() - without == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize("settings", [{"curiosity.kind": "constant"}, {"curiosity.measure": "error"}])
def test_without_it_nothing_is_favoured(settings):
    with trainer_for(Lock, settings) as trainer:
        assert trainer.team.explorer.doubt is None
