"""Cells: which observations count as the same place. They are found from the data, with no knowledge of the task."""

from typing import Any

import numpy as np

from icm.envs.footprints import FOOTPRINTS
from icm.envs.spaces.observations import ObservationLayout, Packed
from icm.exploration.column_model import Roles
from icm.exploration.column_roles import (
    comes_in_bursts,
    counts_lives,
    follows_time,
    is_gauge,
    is_noise,
    is_steered,
    moves_like_a_coordinate,
    runs_one_way,
)
from icm.exploration.projection import block_numbers, controlled_directions, pooled, slow_directions

STEPS_WIDE = 2.0  # a cell's width in an amount, in typical steps
MOST_AMOUNTS = 10  # that are cut into cells one by one; more are projected first
FEWEST_MOVES = 10
MOST_DISTINCT = 0.1  # the share of the first pictures that differ, below which they count exactly
MOVES_TO_JUDGE_NOISE = 500
MOST_COARSENESS, LONGEST_STAY = 30.0, 8.0
UNSTEERED_STAY = 20  # times as long, for an amount that the actions do not move at once
# Shares of the steps in which a byte of RAM may move, and still stand for a stage of the game: a room, or a key.
STILL_AT_FIRST, STILL_LATER = 0.002, 0.05


class Columns:
    """An observation's newest frame as one row: amounts and flags, then categories, then pictures made small."""

    def __init__(self, layout: ObservationLayout) -> None:
        self._parts, layout = layout.parts, layout.given
        self._frames = layout.frames
        self.widths = {name: shape[0] // layout.frames for name, (shape, _) in layout.parts.items()}
        self.footprints = [leaf.columns for leaf in layout.leaves if leaf.name == FOOTPRINTS]
        blank = {name: np.zeros((1, *shape), dtype) for name, (shape, dtype) in layout.parts.items()}
        self.size = self(blank).shape[1]
        self.vector_size, codes = layout.vector_size // layout.frames, len(layout.code_counts) // layout.frames
        self.discrete = np.zeros(self.size, bool)
        self.discrete[: self.vector_size] = ~layout.measured_columns[: self.vector_size]
        self.discrete[self.vector_size : self.vector_size + codes] = True
        self.pixels = np.arange(self.size) >= self.vector_size + codes
        self.ram = np.pad(layout.ram_columns, (0, self.size - self.vector_size))

    def __call__(self, obs: Packed) -> np.ndarray:
        newest = {
            name: obs[name][:, (self._frames - 1) * width : self._frames * width] for name, width in self.widths.items()
        }
        blocks = [newest.pop(name) for name in ("vector", "codes") if name in newest]
        rows = np.concatenate([*blocks, *map(pooled, newest.values())], axis=1, dtype=np.float32)
        for columns in self.footprints:  # they tell of the way to a place, not of the place
            rows[:, columns] = 0
        return rows

    def spread(self, mask: np.ndarray) -> dict[str, np.ndarray]:
        """A mask of columns as one for each part of an observation, in all of its frames."""
        masks, first = {}, 0
        for name in sorted(self.widths, key=lambda name: (name != "vector", name != "codes")):
            shape, width = self._parts[name][0], self.widths[name]
            numbers = np.arange(width) if len(shape) == 1 else block_numbers(width, *shape[1:])
            given = np.concatenate([mask[first + numbers]] * self._frames)
            masks[name], first = np.zeros(shape, bool), first + int(numbers.max()) + 1
            masks[name][: len(given)] = given  # readings follow
        return masks


class Cells:
    """Discrete columns count exactly, and amounts by a width. Clocks and noise are left out."""

    def __init__(self, columns: Columns, state: dict[str, Any]) -> None:
        self.columns = columns
        self.noisy_pixels: dict[str, np.ndarray] = state["noisy_pixels"]  # of each picture that has any
        self._take(state)

    def _take(self, state: dict[str, Any]) -> None:
        columns = self.columns
        self.clock, self.noise, self.projected = state["clock"], state["noise"], state["projected"]
        self._projection, self._coarseness = state["projection"], state["coarseness"]
        self._tallies, self._least, self._whole = state["tallies"], state["least"], state["whole"]
        self._steps, self._stay = state["steps"], state["stay"]  # all that were noted; and see `lengthen_stay`
        self._unsteered, self.gauges = state["unsteered"], state["gauges"]
        self._counters = state["counters"]  # the clocks that run one way
        self.wandering = state["wandering"]  # they often move, and not as the action says
        # Most of RAM is timers, sprites and sounds, so no reading of all of it recurs. Its other bytes are a position.
        self.busy, self._stages = state["busy"], state["stages"]
        self._per_unit = state["per_unit"]  # cells; 0 leaves a column out
        extra = self._projection.shape[1]
        measured = ~(columns.discrete | columns.pixels | self.clock | self.projected | (self.busy & ~self._stages))
        self._amounts = np.flatnonzero(np.append(measured, [True] * extra))
        salts = np.random.default_rng(0).integers(1, 2**63, columns.size + extra, np.uint64)
        self._salts = salts | np.uint64(1)

    @classmethod
    def found_in(
        cls,
        columns: Columns,
        before: np.ndarray,
        actions: np.ndarray,
        after: np.ndarray,
        times: np.ndarray,
        roles: Roles | None = None,
    ) -> "Cells":
        """From random steps. `times` is each one's number within its episode. Without `roles`, rules stand in."""
        moving = ((before != after).sum(0) >= FEWEST_MOVES) & ~columns.pixels
        clock, noise = roles or (
            moving & follows_time(before, after, times),
            moving & is_noise(before, actions, after, columns.discrete),
        )
        gauges = moving & is_gauge(after - before, times)
        clock = (clock & ~columns.pixels) | gauges
        steered = is_steered(np.sign(after - before), actions)
        coordinates, lives = columns.ram & steered, np.zeros(columns.size, bool)
        coordinates[columns.ram] &= moves_like_a_coordinate(before[:, columns.ram], after[:, columns.ram])
        ram = columns.ram & coordinates.any()
        lives[ram] = counts_lives(before[:, ram], after[:, ram])
        busy = lives | (ram & ~coordinates & ((before != after).mean(0) > STILL_AT_FIRST))
        amounts = moving & ~(columns.discrete | clock | noise | ram)
        smooth = amounts & ~_in_whole_steps(np.abs(after - before), _least_steps(np.abs(after - before)))
        pixels = columns.pixels & ~noise
        recur = len(np.unique(after[:, pixels], axis=0)) < MOST_DISTINCT * len(after)  # as those of a grid world do
        projected = (pixels & (not recur)) | (smooth & (smooth.sum() > MOST_AMOUNTS))
        projection = slow_directions(before[:, projected], after[:, projected])
        size = columns.size + projection.shape[1]
        per_unit = np.append((columns.discrete & ~(clock | noise)) | (pixels & recur), np.zeros(projection.shape[1]))
        state = {"clock": clock, "noise": noise, "projected": projected, "projection": projection, "coarseness": 1.0}
        state |= {"tallies": np.zeros((4, size)), "least": np.full(size, np.inf), "steps": 0, "stay": 0.0}
        state |= {"whole": np.append(~coordinates, np.ones(projection.shape[1], bool)), "unsteered": ~steered}
        state |= {"busy": busy, "stages": ram & ~(busy | coordinates), "gauges": gauges, "noisy_pixels": {}}
        # Where no action has the same effect everywhere, only what never rests is sure to move by itself.
        wandering = moving & ~steered & (steered.any() | (before != after).all(0))
        state |= {"wandering": wandering, "counters": clock & runs_one_way(after - before)}
        cells = cls(columns, state | {"per_unit": per_unit})
        cells.note(cells.extended(before), cells.extended(after))
        return cells

    @property
    def projects_pictures(self) -> bool:
        return bool(self.projected[self.columns.pixels].any())

    def revise(self, judged: np.ndarray, roles: Roles) -> bool:
        """Give those columns their new roles. Returns whether the cells have changed."""
        clock = np.where(judged, roles.undecided & ~self.columns.pixels, self.clock)
        noise = np.where(judged, roles.random, self.noise)
        changed, is_out = (clock != self.clock) | (noise != self.noise), clock | noise
        if changed.any():
            per_unit, kept = self._per_unit.copy(), ~is_out[self.projected]
            counts_exactly = self.columns.discrete | (self.columns.pixels & (not self.projects_pictures))
            per_unit[np.flatnonzero(changed)] = (counts_exactly & ~is_out)[changed]  # amounts follow in `note`
            projection = {"projected": self.projected & ~is_out, "projection": self._projection[kept]}
            self._take(self.state_dict() | projection | {"clock": clock, "noise": noise, "per_unit": per_unit})
        return bool(changed.any())

    def follow_features(self, before: np.ndarray, after: np.ndarray, features: np.ndarray) -> None:
        """Project anew, by what the ICM makes of `before`. Both are rows of `columns`."""
        projection = controlled_directions(before[:, self.projected], after[:, self.projected], features)
        state, size, extra = self.state_dict(), self.columns.size, projection.shape[1]
        for name, blank in (("tallies", 0), ("least", np.inf), ("whole", True), ("per_unit", 0)):
            own = state[name][..., :size]
            state[name] = np.concatenate([own, np.full((*own.shape[:-1], extra), blank, own.dtype)], axis=-1)
        self._take(state | {"projection": projection})
        self.note(self.extended(before), self.extended(after))

    def noise_masks(self) -> dict[str, np.ndarray]:
        """For each part of an observation that has any noise."""
        masks = self.columns.spread(self.noise) if self.noise.any() else {}
        masks |= {name: pixels | masks.get(name, False) for name, pixels in self.noisy_pixels.items()}
        return {name: mask for name, mask in masks.items() if mask.any()}

    def rows(self, obs: Packed) -> np.ndarray:
        return self.extended(self.columns(obs))

    def extended(self, rows: np.ndarray) -> np.ndarray:
        if not self._projection.shape[1]:
            return rows
        # In double precision, so that a row's cell hardly depends on the batch that it came in.
        return np.concatenate(
            [rows, rows[:, self.projected].astype(np.float64) @ self._projection], 1, dtype=np.float32
        )

    def bins(self, rows: np.ndarray) -> np.ndarray:
        return np.rint(rows * self._per_unit).astype(np.int64)

    def keys(self, rows: np.ndarray) -> np.ndarray:
        """A number for each row's cell."""
        return self.bins(rows) @ self._salts.view(np.int64)

    def states(self, rows: np.ndarray, timeless: bool = False) -> np.ndarray:
        """A number for each row's very observation, noise aside. If `timeless`, counters of steps or fuel too."""
        size, ignored = self.columns.size, self.noise | (self._counters & timeless)
        bits = (rows[:, :size] + np.float32(0)).view(np.uint32)  # the sum makes -0 into 0
        return (bits @ (self._salts[:size] * ~ignored)).view(np.int64)

    def note(self, before: np.ndarray, after: np.ndarray) -> bool:
        """Learn each amount's typical step. Returns whether the cells have changed."""
        amounts = self._amounts
        if not (len(amounts) and len(before)):
            return False
        values = after[:, amounts].astype(np.float64)
        steps = np.abs(values - before[:, amounts])
        values *= steps > 0
        self._steps += len(steps)
        if len(stages := np.flatnonzero(self._stages & ~self.busy)):
            self.busy[stages] = comes_in_bursts(before[:, stages], after[:, stages])
        self._tallies[:, amounts] += [(steps > 0).sum(0), steps.sum(0), values.sum(0), np.square(values).sum(0)]
        self._least[amounts] = np.minimum(self._least[amounts], _least_steps(steps))
        self._whole[amounts] &= _in_whole_steps(steps, self._least[amounts])
        return self._refit(tolerance=2.0)

    def coarsen(self) -> bool:
        """Widen the cells of smooth amounts, if there are any. Returns whether they have changed."""
        if self._coarseness >= MOST_COARSENESS or self._whole[self._amounts].all():
            return False
        self._coarseness *= 1.3
        return self._refit(tolerance=1.0)

    def lengthen_stay(self) -> bool:
        """Widen counted amounts, so that each stays in its cell for more steps. Returns whether the cells have changed.

        One that seldom moves, such as a count of keys, stays exact. One that flickers is soon left out.
        """
        if self._stay >= LONGEST_STAY:
            return False
        self._stay = max(1.0, 1.3 * self._stay)
        return self._refit(tolerance=1.0)

    def state_dict(self) -> dict[str, Any]:
        masks = {"clock": self.clock, "noise": self.noise, "projected": self.projected, "whole": self._whole}
        masks |= {"unsteered": self._unsteered, "busy": self.busy, "stages": self._stages, "gauges": self.gauges}
        masks |= {"wandering": self.wandering, "counters": self._counters}
        steps = {"tallies": self._tallies, "least": self._least, "per_unit": self._per_unit}
        pictures = {"projection": self._projection, "noisy_pixels": self.noisy_pixels}
        return masks | steps | pictures | {"coarseness": self._coarseness, "steps": self._steps, "stay": self._stay}

    def _refit(self, tolerance: float) -> bool:
        """An amount counts from its first move. One that moves in whole steps is counted like a category."""
        moved = self._amounts[self._tallies[0, self._amounts] > 0]
        moves, distance, total, squares = self._tallies[:, moved]
        typical, std = distance / moves, np.sqrt(np.maximum(squares / moves - np.square(total / moves), 0))
        own = moved < self.columns.size
        # Noise that had not been switched on yet at first: each step is as large as its whole range.
        self.noise[moved[own & (moves >= MOVES_TO_JUDGE_NOISE) & (typical > std) & ~self._whole[moved]]] = True
        whole, passed = self._whole[moved], self._stay * distance / max(self._steps, 1)
        passed[own] *= np.where(self._unsteered[moved[own]], UNSTEERED_STAY, 1)
        wanted = 1 / np.where(whole, np.maximum(self._least[moved], passed), STEPS_WIDE * self._coarseness * typical)
        wanted[whole & (passed > np.maximum(self._least[moved], 2 * std))] = 0
        stages = np.flatnonzero(own)[self._stages[moved[own]]]
        wanted[stages] = (moves[stages] <= STILL_LATER * self._steps) & ~self.busy[moved[stages]]
        wanted[own] *= ~self.noise[moved[own]]
        now = self._per_unit[moved]
        stale = (wanted > tolerance * now) | (wanted < now / tolerance)
        self._per_unit[moved[stale]] = wanted[stale]
        return bool(stale.any())


def _least_steps(steps: np.ndarray) -> np.ndarray:
    return np.where(steps > 0, steps, np.inf).min(0, initial=np.inf)


def _in_whole_steps(steps: np.ndarray, least: np.ndarray) -> np.ndarray:
    multiples = steps / least
    return ((np.abs(multiples - multiples.round()) < 0.01) & (multiples < 1000)).all(0)
