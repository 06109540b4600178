"""The recipe's start source: between the policy's episodes it explores, and it chooses where the next one begins."""

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from icm.envs.spaces.actions import ActionLayout
from icm.envs.stepping.routes import Route, Trace
from icm.exploration import knobs as K
from icm.exploration.archive import Archive
from icm.exploration.cells import Cells
from icm.exploration.reading import Task
from icm.exploration.returning import Returning
from icm.exploration.successes import Kept, Standard, Successes, route_of
from icm.rollout.course import Course

CHECKED_EPISODES = 20


class Parts(NamedTuple):
    returning: bool
    backward_starts: bool
    imitation: bool
    entropy: bool
    sharpening: bool


class Explorer:
    def __init__(
        self, task: Task, parts: Parts, cells: Cells, layout: ActionLayout, gamma: float, megabytes: float
    ) -> None:
        self.task, self.parts, self.cells = task, parts, cells
        self.standard = Standard(task.usual_return, gamma)
        self.successes = Successes(self.standard, K.lv_pool if task.changing_level else K.pool, megabytes * 1e6 / 2)
        self.archive = Archive(cells, layout.size, megabytes * 1e6 / 2)
        self.returning = Returning(self.archive, layout)
        self.rng = np.random.default_rng(0)  # the recipe gives it another for each rollout
        self.deterministic: deque[bool] = deque(maxlen=CHECKED_EPISODES)  # whether each of the last such succeeded
        self.step = 0  # of the run, near enough to date a success by
        self.first_success: int | None = None
        self.news = 1.0  # 1 after a much better success, and less with each update since
        self._record: list[float] = []  # the return and the length of that success
        self._discovery = 1.0  # the share of recent walks that found a new cell
        self._reach = 8.0  # how many steps from its end the policy can finish a success from
        self._backward: list[int] = []  # the environments whose open episode began part of the way along one
        self._credit = {"walks": 0.0, "checks": 0.0}  # steps that may be spent on each

    @property
    def routes_hold(self) -> bool:
        """False where the level changes and the view is partial: then no observation is an address."""
        return self.archive.splices or not self.task.changing_level

    def next_route(self, finished: Trace, course: Course) -> Route | None:
        played, self.step = len(finished.actions), self.step + len(finished.actions)
        succeeded = self.take(finished, whole=not finished.replayed)
        if course.index in self._backward:
            self._backward.remove(course.index)
            self._reach = max(self._reach * (K.grow if succeeded else 1 / 1.1), 4)
        if self.parts.returning and self.routes_hold:
            self._walk(course, played)
        route = self._check(course, played) if self.parts.sharpening and not self.handed_over else None
        if route is None and self.parts.backward_starts and self.routes_hold and not self.handed_over:
            route = self._backward_route(course)
        self.step += course.steps
        return route if route is not None and len(route.actions) < course.steps_left else None

    def take(self, trace: Trace, whole: bool = False) -> bool:
        """Learn from any episode or part of one. Returns whether it succeeded."""
        rows = self.cells.rows(trace.obs)
        if self.cells.note(rows[trace.replayed : -1], rows[trace.replayed + 1 :]):
            self.archive.rekey()
        if self.parts.returning and self.routes_hold:
            self.archive.add(trace, rows)
        if not trace.ended:
            return False
        self.standard.note(trace, whole)
        episode_return, length = float(trace.rewards.sum()), len(trace.actions)
        if not self.standard.is_met(episode_return, trace.success):
            return False
        self.first_success = self.first_success or self.step
        self.successes.add(trace, self.cells.states(rows))
        record = self._record
        if (
            not record
            or episode_return > record[0] + 0.25 * self.standard.reward_size
            or (episode_return >= record[0] and length < 0.9 * record[1])
        ):
            self._record, self.news = [episode_return, length], 1.0
        return True

    def elite(self) -> list[Kept]:
        return self.successes.elite(1.0 if self.task.changing_level else K.top)

    def lessons(self) -> list[list[Kept]]:
        """Two groups to imitate alike: the best episodes, and how any of the successes ended."""
        if self.task.changing_level or not K.tail:
            return [self.elite()]
        steps = math.ceil(K.tail * self._reach)
        return [self.elite(), [kept | {"steps": kept["steps"][-steps:]} for kept in self.successes.elite(1.0)]]

    @property
    def is_a_race(self) -> bool:
        """Nothing but costs, and random play runs out of time: the reward says all that there is to say."""
        return (
            not (self.standard.has_flag or self.standard.was_paid or self.task.ends_often)
            and self.task.usual_return < 0
        )

    @property
    def handed_over(self) -> bool:
        return self.is_a_race and self.standard.rate >= K.handover

    def state_dict(self) -> dict[str, Any]:
        parts = {name: part.state_dict() for name, part in self._stateful().items()}
        return parts | {name: getattr(self, name) for name in _PLAIN} | {"deterministic": list(self.deterministic)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._stateful().items():
            part.load_state_dict(state[name])
        for name in _PLAIN:
            setattr(self, name, state[name])
        self.deterministic.extend(state["deterministic"])

    def _stateful(self) -> dict[str, Any]:
        return {"standard": self.standard, "successes": self.successes, "returning": self.returning}

    def _walk(self, course: Course, played: int) -> None:
        self.returning.judge_replay()
        share = self._share_of_walks()
        self._credit["walks"] += played * share / (1 - share)
        while self._credit["walks"] > 0 and course.steps_left > 0 and len(self.archive):
            steps, cells = course.steps, len(self.archive)
            self.take(self.returning.excursion(course, self.rng))
            self._credit["walks"] -= max(course.steps - steps, 1)
            self._discovery += 0.01 * ((len(self.archive) > cells) - self._discovery)
        if len(self.archive) > 1000 + K.crowd * self.step and self.cells.coarsen():
            self.archive.rekey()

    def _share_of_walks(self) -> float:
        if not self.successes:
            return K.lv_walk if self.task.changing_level else 0.2 if self.returning.exact is False else K.walk
        if self.handed_over:
            return 0.1 * self._discovery
        share = K.walk_after * (1 - self.standard.rate)
        # Without a flag, something better may be out there for as long as walks find new cells.
        return share if self.standard.has_flag else max(share, min(K.explore_on, self._discovery))

    def _check(self, course: Course, played: int) -> Route | None:
        """Try the likeliest actions. Returns the way to where they went round in a circle, if they did."""
        if self.standard.rate < 0.5:
            return None
        self._credit["checks"] += played * K.check
        if self._credit["checks"] <= 0:
            return None
        steps, ending = course.steps, course.play(patience=4)
        self._credit["checks"] -= course.steps - steps
        if ending is None and course.steps_left <= 0:
            return None
        trace = ending.trace if ending and ending.trace else course.trace()
        self.deterministic.append(self.take(trace))
        if self.deterministic[-1] or not K.repair:
            return None
        keys = self.cells.keys(self.cells.rows(trace.obs))
        stuck = int((keys == keys[-1]).argmax())
        return trace.route(stuck) if 0 < stuck < len(trace.actions) - 2 else None

    def _backward_route(self, course: Course) -> Route | None:
        if not self.successes or self.rng.random() >= K.back * (1 - self.standard.rate):
            return None
        elite = self.elite()
        route = route_of(elite[self.rng.integers(len(elite))])
        self._reach = min(self._reach, len(elite[0]["route"]))
        steps = len(route.actions) - math.ceil(self._reach * self.rng.uniform(0.5, 1.5))
        if steps <= 0:
            return None
        self._backward.append(course.index)
        return Route(route.seed, route.actions[:steps])


_PLAIN = ("step", "first_success", "news", "_record", "_discovery", "_reach", "_backward", "_credit")
