"""Stored steps as the replay critic learns from them: n-step returns, of actions that may have been held."""

from typing import NamedTuple

import numpy as np

from icm.experience.store import STEP, TERMINAL, Experience


class NStepReturns(NamedTuple):
    """The target of each of `rows` is returns + discounts * V(the observation of `later`)."""

    rows: np.ndarray
    later: np.ndarray
    returns: np.ndarray
    discounts: np.ndarray


class Windows(NamedTuple):
    """The n steps from each row on. Where its trace ends sooner, the row that ends it fills the rest."""

    rows: np.ndarray  # [count, n + 1]
    is_step: np.ndarray  # [count, n]

    @classmethod
    def of(cls, experience: Experience, first_rows: np.ndarray, n: int) -> "Windows":
        is_step = experience.steps.take("kind", first_rows[:, None] + np.arange(n)) == STEP
        is_step = np.logical_and.accumulate(is_step, axis=1)
        return cls(first_rows[:, None] + np.pad(is_step.cumsum(1), ((0, 0), (1, 0))), is_step)

    def returns(self, rewards: np.ndarray, terminates: np.ndarray, gamma: float) -> NStepReturns:
        """Both are [count, n], for each step. Nothing follows one that terminates."""
        goes_on = np.logical_and.accumulate(~(terminates & self.is_step), axis=1)
        counts = self.is_step & np.pad(goes_on[:, :-1], ((0, 0), (1, 0)), constant_values=True)
        returns = (rewards * counts) @ gamma ** np.arange(counts.shape[1])
        return NStepReturns(self.rows[:, 0], self.rows[:, -1], returns, gamma ** counts.sum(1) * goes_on[:, -1])


def stored_outcomes(experience: Experience, windows: Windows, column: str) -> tuple[np.ndarray, np.ndarray]:
    """The rewards in that column, and which steps terminate."""
    steps = experience.steps
    return steps.take(column, windows.rows[:, :-1]), steps.take("kind", windows.rows[:, 1:]) == TERMINAL


def held_actions(experience: Experience, rows: np.ndarray, repeat: int) -> tuple[np.ndarray, np.ndarray]:
    """The action that, held for `repeat` steps, stands for those taken from each row on; and where there is one.

    Where a step changes little, values act much as their mean would. Choices must have stayed the same.
    """
    if repeat == 1:
        return experience.steps.take("action", rows), np.ones(len(rows), bool)
    layout, windows = experience.spaces.actions, Windows.of(experience, rows, repeat)
    actions, is_step = experience.steps.take("action", windows.rows[:, :-1]), windows.is_step[..., None]
    choices, values = np.split(actions, [len(layout.choices)], axis=2)
    means = values.clip(*layout.continuous_limits).mean(1, where=is_step)
    is_held = (choices == choices[:, :1]).all((1, 2), where=is_step)
    return np.concatenate([choices[:, 0], means], axis=1, dtype=np.float32), is_held
