"""The bonus for changes to a grid that are seldom undone."""

import numpy as np
import pytest
from gymnasium import spaces

from icm.exploration import breakthroughs
from tests.support import trainer_for
from tests.tiny_envs import Sampled

UNSEEN, FLOOR, LOCKED, OPEN, DARK, LIT, BOX, KEY = range(8)
SCRIPT = (
    {0: OPEN},  # a lock gives way
    {1: LIT},
    {1: DARK},  # which undoes it
    {2: FLOOR, 3: KEY},  # two squares at once, as when the view moves
    {4: KEY, 5: FLOOR},  # a box is opened, and a square comes into sight
    {6: UNSEEN, 3: FLOOR},  # a move that happens to change one square in sight
    {},
    {},
)
SETTINGS = {"exploration.breakthroughs": True, "rollout.num_steps": 2048, "ppo.epochs": 1}


class Vault(Sampled):
    """The script plays in the first squares, whatever is done. The others are drawn anew for each level."""

    def __init__(self, shape=(5, 5)):
        super().__init__(spaces.MultiDiscrete(np.full(shape, 8)), spaces.Discrete(2))

    def reset(self, **options):
        self.grid, info = super().reset(**options)
        self.grid.reshape(25, -1)[:7] = np.array([LOCKED, DARK, KEY, FLOOR, BOX, UNSEEN, FLOOR])[:, None]
        return self.grid.copy(), info

    def step(self, action):
        for square, category in SCRIPT[self.t].items():
            self.grid.reshape(25, -1)[square] = category
        self.t += 1
        return self.grid.copy(), 0.0, False, self.t == len(SCRIPT), {"is_success": False}


@pytest.mark.parametrize(("shape", "frames"), [((5, 5), 1), ((5, 5, 2), 2)])
def test_only_a_lone_change_that_stays_is_paid(shape, frames):
    with trainer_for(lambda: Vault(shape), SETTINGS | {"env.frame_stack": frames}) as trainer:
        rollout = trainer.collect()
        bonus = trainer.aids.more_bonus(rollout, trainer.progress)
    assert bonus.view(256, 8).tolist() == [[1, 0, 0, 0, 1, 0, 0, 0]] * 256


@pytest.mark.parametrize(("share", "paid"), [(0.5, 15 / 16), (1.0, 0)])
def test_it_fades_over_the_run(share, paid):
    with trainer_for(Vault, SETTINGS) as trainer:
        trainer.progress.step = share * trainer.progress.total_steps
        assert trainer.aids.more_bonus(trainer.collect(), trainer.progress)[0].item() == paid


@pytest.mark.parametrize(("env", "switch"), [(Vault, False), (lambda: Vault((25,)), True)])
def test_it_needs_its_switch_and_a_grid(env, switch):
    with trainer_for(env, SETTINGS | {"exploration.breakthroughs": switch}) as trainer:
        assert trainer.aids.more_bonus(trainer.collect(), trainer.progress) == 0


def test_counts_carry_over_a_checkpoint_and_are_capped(monkeypatch):
    with trainer_for(Vault, SETTINGS | {"rollout.num_steps": 16}) as trainer:
        rollout, layout = trainer.collect(), trainer.envs.spaces.observations
        first, second = breakthroughs.Breakthroughs(layout), breakthroughs.Breakthroughs(layout)
        assert first.find(rollout).sum() == 0  # each change has been seen twice
        second.load_state_dict(first.state_dict())
        monkeypatch.setattr(breakthroughs, "MOST_KINDS", 3)
        assert second.find(rollout).sum() == 4
        assert len(second.state_dict()["counts"]) == 1
