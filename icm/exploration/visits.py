"""Finding the cells from a run's first steps, and the first visit to each within an episode."""

from collections.abc import Callable
from typing import Any

import numpy as np

from icm.config.constants import CONSTANTS
from icm.curiosity.curiosity import Curiosity
from icm.curiosity.episodic.gates import FirstVisit, fingerprints
from icm.curiosity.inputs import Inputs
from icm.curiosity.transitions import Transitions
from icm.envs.spaces.spaces import Spaces
from icm.experience.store import Experience
from icm.exploration.cells import Cells, Columns
from icm.exploration.column_model import FEWEST_MOVES, Roles, Steps, learned_roles
from icm.exploration.projection import noisy_pixels
from icm.system.nested import as_arrays
from icm.system.seeding import stream_seed

MOST_STEPS_READ = 8192
PICTURES_READ = 128
LEAST_NOISY_SHARE = 0.05  # of a picture
FIRST_RECUT = 8  # updates
MOST_MODELLED, STEPS_MODELLED = 4096, 4096  # columns, and steps
LOOK_GROWTH, APPEAL_GROWTH = 1.3, 4.0  # of the run: between looks for new suspects, and between a dropped one's trials


def step_numbers(is_first: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """[time, env]: each step's number within its episode. `clock` is that of the first step, unless it starts one."""
    steps = np.arange(len(is_first))[:, None]
    return steps - np.maximum.accumulate(np.where(is_first, steps, -clock))


class CellVisits:
    """The episodic part of the bonus: 1 where the next cell is new in its episode, and otherwise 0.

    Until the cells have been found, each observation is one.
    """

    model = None

    def __init__(self, spaces: Spaces, num_envs: int, seed: int | None = None) -> None:
        """With a seed, a model learns which columns count. It cannot tell a game's position from the rest of RAM."""
        self._columns = columns = Columns(spaces.observations)
        self._seed = None if columns.ram.any() or columns.size > MOST_MODELLED else seed
        self._discrete = np.append(columns.discrete, np.arange(spaces.actions.size) < len(spaces.actions.choices))
        self._judged = np.zeros(columns.size)  # the share of steps in which each column moved, when it last was
        self._steps = self._last_look = self._last_appeal = 0
        self.store: Experience | None = None  # which also shows what walks have found
        self.cells: Cells | None = None
        self.on_change: Callable[[], None] = lambda: None  # for whoever has filed things by cell
        self._gathered: dict[str, np.ndarray] = {}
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
        self._steps += len(transitions.action)
        if cells := self.cells:
            revised = self._seed is not None and self._revise(cells, transitions)
            sides = (cells.rows(as_arrays(side)) for side in (transitions.obs, transitions.next_obs))
            return cells.note(*sides) or revised
        times = step_numbers(is_first, self._clock)
        self._clock = times[-1] + 1
        new = self._steps_of(transitions, MOST_STEPS_READ)._asdict() | {"times": times.ravel()[:MOST_STEPS_READ]}
        if steps := self._gather(new):
            first = Steps(steps["before"], steps["actions"], steps["after"])
            roles = None if self._seed is None else self._judge(first, np.zeros(self._columns.size, bool))[1]
            self.cells = Cells.found_in(self._columns, *first, steps["times"], roles)
            self._last_look = self._last_appeal = self._steps
            self.cells.noisy_pixels = _noisy_pixels(transitions.take(slice(PICTURES_READ)))
        return False

    def keep_up(self, transitions: Transitions, is_first: np.ndarray, curiosity: Curiosity | None, update: int) -> None:
        changed = self.note(transitions, is_first)
        self.hide_noise_from(curiosity)
        if (curiosity and self._recut(transitions, curiosity, update)) or changed:
            self.on_change()

    def hide_noise_from(self, curiosity: Curiosity | None) -> None:
        """Unless nothing else moves, which would leave it nothing to read."""
        if self.cells and curiosity and curiosity.doubt:
            is_all = self._judged.any() and self.cells.noise[self._judged > 0].all()
            curiosity.inputs.hide({} if is_all else self.cells.noise_masks())

    def _steps_of(self, transitions: Transitions, most: int) -> Steps:
        obs, next_obs, action, _ = transitions.take(slice(most))
        return Steps(self._columns(as_arrays(obs)), action.numpy(), self._columns(as_arrays(next_obs)))

    def _gather(self, new: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The steps of as many batches as a judgement takes, or none yet. In too few, noise would go unproven."""
        steps = {name: np.concatenate([self._gathered.get(name, part[:0]), part]) for name, part in new.items()}
        is_enough = len(steps["before"]) >= CONSTANTS.warm_up_steps
        self._gathered = {} if is_enough else steps
        return steps if is_enough else {}

    def _revise(self, cells: Cells, transitions: Transitions) -> bool:
        """Noise may be switched on late, and what seemed to go its own way may yet be moved."""
        if self._steps < LOOK_GROWTH * self._last_look:
            return False
        store, rng = self.store, np.random.default_rng(self._steps)
        if store and len(rows := np.unique(store.draw_steps(STEPS_MODELLED, rng, newest=0.5))):
            before, after = (self._columns(store.observations(rows + later)) for later in (0, 1))
            steps = Steps(before, store.steps.take("action", rows), after)
        elif gathered := self._gather(self._steps_of(transitions, STEPS_MODELLED)._asdict()):
            steps = Steps(**gathered)
        else:
            return False
        self._last_look, appealing = self._steps, np.zeros(self._columns.size, bool)
        if self._steps >= APPEAL_GROWTH * self._last_appeal:
            self._last_appeal, appealing = self._steps, (cells.clock | cells.noise) & ~cells.gauges
        judged, roles = self._judge(steps, appealing)
        return cells.revise(judged & ~cells.gauges, roles)

    def _judge(self, steps: Steps, appealing: np.ndarray) -> tuple[np.ndarray, Roles]:
        """Which columns are judged: those, and any that move far more often than when they last were."""
        assert self._seed is not None
        moved = steps.before != steps.after
        judged = (moved.sum(0) >= FEWEST_MOVES) & (appealing | (moved.mean(0) > 3 * self._judged))
        self._judged = np.where(judged, moved.mean(0), self._judged)
        if not judged.any():
            return judged, Roles(judged, judged)
        return judged, learned_roles(steps, self._discrete, judged, stream_seed(self._seed, "cells", self._steps))

    def _recut(self, transitions: Transitions, curiosity: Curiosity, update: int) -> bool:
        """On pictures, by the ICM's features, each time that the number of updates has doubled. True if it did."""
        cells, is_due = self.cells, update >= FIRST_RECUT and update.bit_count() == 1
        if not (is_due and cells and cells.projects_pictures):
            return False
        transitions = transitions.take(slice(MOST_STEPS_READ))
        if (features := curiosity.sound_features(transitions)) is None:
            return False
        before, _, after = self._steps_of(transitions, MOST_STEPS_READ)
        cells.follow_features(before, after, features)
        return True

    def state_dict(self) -> dict[str, Any]:
        state = {"cells": self.cells and self.cells.state_dict(), "steps": self._gathered, "clock": self._clock}
        return state | {"judged": self._judged, "counts": [self._steps, self._last_look, self._last_appeal]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.cells = state["cells"] and Cells(self._columns, state["cells"])
        self._gathered, self._clock = state["steps"], state["clock"]
        self._judged[:], (self._steps, self._last_look, self._last_appeal) = state["judged"], state["counts"]


def _noisy_pixels(transitions: Transitions) -> dict[str, np.ndarray]:
    before, after = as_arrays(transitions.obs), as_arrays(transitions.next_obs)
    masks = {name: noisy_pixels(part, after[name]) for name, part in before.items() if part.ndim == 4}
    return {name: mask for name, mask in masks.items() if mask.mean() > LEAST_NOISY_SHARE}
