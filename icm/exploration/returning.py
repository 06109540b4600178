"""Returning to a rare cell, and walking on from there at random."""

from typing import Any

import numpy as np

from icm.envs.spaces.actions import ActionLayout
from icm.exploration.archive import UNREACHED, Archive
from icm.rollout.course import TRACE_STEPS, Course

SHORTEST_WALK = 30
REPEATS = (0.5, 0.9)  # how likely an action is to be taken again; each walk draws one
MOST_TRIED = 62  # actions of a cell that are ticked off, one bit each
RETURNS_TO_JUDGE, MOST_MISSES = 40, 0.2


class Returning:
    def __init__(self, archive: Archive, layout: ActionLayout) -> None:
        self.archive, self._layout = archive, layout
        self.exact: bool | None = None  # whether replay leads where it did before; None until that is known
        self._arrivals: list[bool] = []
        self._ticks_off = len(layout.choices) == layout.size == 1 and layout.num_choices <= MOST_TRIED

    def excursion(self, course: Course, most_steps: int, rng: np.random.Generator) -> None:
        """The walk is as long as the route was, so that replays take at most half of the steps."""
        archive, cells = self.archive, self.archive.cells
        cell = archive.pick(rng)
        if (route := archive.route_to(cell)) is None:
            archive.lengths[cell] = UNREACHED
            return
        key, trace = archive.keys[cell], course.follow(route)
        if key not in archive.index:  # the replay has been stored, and a full archive then drops and renumbers cells
            return
        cell = archive.index[key]
        arrived = key == cells.keys(cells.rows({name: part[-1:] for name, part in trace.obs.items()})).item()
        if archive.lengths[cell] < UNREACHED:
            self._arrivals.append(arrived)
        if not arrived:
            archive.lengths[cell] = UNREACHED
        if trace.ending or not course.steps_left:
            return
        actions = self._walk(max(SHORTEST_WALK, len(route.actions)), rng)
        if self._ticks_off and arrived:
            self._try_something_new(cell, actions, None if trace.allowed is None else trace.allowed[-1], rng)
        trace = course.walk(actions)
        was_paid = (trace.rewards > 0).any()  # then it goes on to the end, so that it has a return to be ranked by
        while was_paid and not trace.ending and course.steps_left and trace.earlier_steps < most_steps:
            trace = course.walk(self._walk(min(trace.earlier_steps + SHORTEST_WALK, TRACE_STEPS), rng))

    def judge_replay(self) -> None:
        """Spliced routes go astray where the observation hides something, and plain ones where chance has a part."""
        if len(self._arrivals) < RETURNS_TO_JUDGE:
            return
        strays, self._arrivals = np.mean(self._arrivals) < 1 - MOST_MISSES, []
        if strays and self.archive.splices:
            self.archive.splices = False
            self.archive.clear()
        elif strays or self.exact is None:
            self.exact = not strays

    def state_dict(self) -> dict[str, Any]:
        return {"archive": self.archive.state_dict(), "exact": self.exact, "arrivals": self._arrivals}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.archive.load_state_dict(state["archive"])
        self.exact, self._arrivals = state["exact"], state["arrivals"]

    def _walk(self, steps: int, rng: np.random.Generator) -> np.ndarray:
        """Actions that tend to repeat, which carries much further than fresh ones."""
        layout = self._layout
        choices = (
            rng.integers(layout.choices, size=(steps, len(layout.choices))) if layout.choices else np.zeros((steps, 0))
        )
        amounts = rng.standard_normal((steps, layout.num_continuous)).clip(-1, 1)
        changes = rng.random(steps) > REPEATS[rng.integers(len(REPEATS))]
        return np.concatenate([choices, amounts], axis=1, dtype=np.float32)[
            np.maximum.accumulate(changes * np.arange(steps))
        ]

    def _try_something_new(
        self, cell: int, actions: np.ndarray, allowed: np.ndarray | None, rng: np.random.Generator
    ) -> None:
        tried = self.archive.tried[cell]
        choices = range(self._layout.num_choices) if allowed is None else np.flatnonzero(allowed).tolist()
        if untried := [choice for choice in choices if not tried >> choice & 1]:
            first = untried[rng.integers(len(untried))]
            run = int(np.append(actions[:, 0] != actions[0, 0], True).argmax())
            actions[:run], self.archive.tried[cell] = first, tried | 1 << first
