"""Finding the cells from a run's first steps, and the first visit to each within an episode."""

from collections.abc import Callable
from typing import Any

import numpy as np

from icm.config.constants import CONSTANTS
from icm.curiosity.curiosity import Curiosity
from icm.curiosity.episodic.gates import FirstVisit, fingerprints
from icm.curiosity.inputs import Inputs
from icm.curiosity.transitions import Transitions
from icm.envs.spaces.observations import ObservationLayout
from icm.exploration.cells import Cells, Columns
from icm.exploration.projection import noisy_pixels
from icm.system.nested import as_arrays

MOST_STEPS_READ = 8192
PICTURES_READ = 128
LEAST_NOISY_SHARE = 0.05  # of a picture
FIRST_RECUT = 8  # updates


def step_numbers(is_first: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """[time, env]: each step's number within its episode. `clock` is that of the first step, unless it starts one."""
    steps = np.arange(len(is_first))[:, None]
    return steps - np.maximum.accumulate(np.where(is_first, steps, -clock))


class CellVisits:
    """The episodic part of the bonus: 1 where the next cell is new in its episode, and otherwise 0.

    Until the cells have been found, each observation is one.
    """

    model = None

    def __init__(self, layout: ObservationLayout, num_envs: int) -> None:
        self._columns = Columns(layout)
        self.cells: Cells | None = None
        self.on_change: Callable[[], None] = lambda: None  # for whoever has filed things by cell
        self._first_steps: dict[str, np.ndarray] = {}
        self._clock = np.zeros(num_envs, np.int64)

    def new_gate(self, num_envs: int) -> FirstVisit:
        return FirstVisit(num_envs)

    def describe(self, transitions: Transitions, inputs: Inputs) -> list[np.ndarray]:
        sides = transitions.obs, transitions.next_obs
        if cells := self.cells:
            return [cells.keys(cells.rows(as_arrays(side))) for side in sides]
        return [fingerprints(side, 1) for side in sides]

    def note(self, transitions: Transitions, is_first: np.ndarray) -> bool:
        """Returns whether cells that had been found have changed."""
        if cells := self.cells:
            return cells.note(*(cells.rows(as_arrays(side)) for side in (transitions.obs, transitions.next_obs)))
        times = step_numbers(is_first, self._clock)
        self._clock = times[-1] + 1
        obs, next_obs, action, _ = transitions.take(slice(MOST_STEPS_READ))
        before, after = (self._columns(as_arrays(side)) for side in (obs, next_obs))
        new = {"before": before, "actions": action.numpy(), "after": after, "times": times.ravel()[:MOST_STEPS_READ]}
        steps = {name: np.concatenate([self._first_steps.get(name, part[:0]), part]) for name, part in new.items()}
        if len(steps["times"]) >= CONSTANTS.warm_up_steps:
            self.cells, steps = Cells.found_in(self._columns, **steps), {}
            self.cells.noisy_pixels = _noisy_pixels(transitions.take(slice(PICTURES_READ)))
        self._first_steps = steps
        return False

    def keep_up(self, transitions: Transitions, is_first: np.ndarray, curiosity: Curiosity | None, update: int) -> None:
        changed = self.note(transitions, is_first)
        if (curiosity and self._recut(transitions, curiosity, update)) or changed:
            self.on_change()

    def _recut(self, transitions: Transitions, curiosity: Curiosity, update: int) -> bool:
        """On pictures, by the ICM's features, each time that the number of updates has doubled. True if it did."""
        cells, is_due = self.cells, update >= FIRST_RECUT and update.bit_count() == 1
        if not (is_due and cells and cells.columns.pixels.any()):
            return False
        transitions = transitions.take(slice(MOST_STEPS_READ))
        if (features := curiosity.sound_features(transitions)) is None:
            return False
        before, after = (cells.columns(as_arrays(side)) for side in (transitions.obs, transitions.next_obs))
        cells.follow_features(before, after, features)
        return True

    def state_dict(self) -> dict[str, Any]:
        return {"cells": self.cells and self.cells.state_dict(), "steps": self._first_steps, "clock": self._clock}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.cells = state["cells"] and Cells(self._columns, state["cells"])
        self._first_steps, self._clock = state["steps"], state["clock"]


def _noisy_pixels(transitions: Transitions) -> dict[str, np.ndarray]:
    before, after = as_arrays(transitions.obs), as_arrays(transitions.next_obs)
    masks = {name: noisy_pixels(part, after[name]) for name, part in before.items() if part.ndim == 4}
    return {name: mask for name, mask in masks.items() if mask.mean() > LEAST_NOISY_SHARE}
