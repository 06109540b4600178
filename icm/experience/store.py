"""Every step that was taken, by whomever, with the task's own reward."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from icm.envs.spaces.observations import Packed
from icm.envs.spaces.spaces import Spaces
from icm.envs.stepping.routes import Route, Trace
from icm.experience.ring import Columns, Ring, row_bytes

# What a row is. A trace of n steps takes n rows of STEP or REPLAYED, and then PAUSE or TERMINAL for where it ended.
STEP, PAUSE, TERMINAL, REPLAYED = range(4)
NO_ROUTE = np.iinfo(np.int64).min
MOST_ROWS = 2**21
STEPS_SHARE = 0.25  # of the bytes. Actions outlive large observations, so that old routes can still be replayed


class StoredEpisode(NamedTuple):
    """One that was stored from its start to its end."""

    seed: int | None
    rows: np.ndarray  # of its steps
    episode_return: float
    success: bool | None


def episodes_state(episodes: Sequence[StoredEpisode]) -> dict[str, Any]:
    """Column by column, since a checkpoint pays for each array."""
    return {
        "seeds": [episode.seed for episode in episodes],
        "returns": [episode.episode_return for episode in episodes],
        "successes": [episode.success for episode in episodes],
    } | rows_state([episode.rows for episode in episodes])


def episodes_in(state: dict[str, Any]) -> list[StoredEpisode]:
    return list(map(StoredEpisode, state["seeds"], rows_in(state), state["returns"], state["successes"]))


def rows_state(lists: Sequence[np.ndarray]) -> dict[str, Any]:
    return {"rows": np.concatenate([np.zeros(0, np.int64), *lists]), "lengths": [len(rows) for rows in lists]}


def rows_in(state: dict[str, Any]) -> list[np.ndarray]:
    return np.split(state["rows"], np.cumsum(state["lengths"], dtype=np.int64))[:-1]


@dataclass
class RewardRange:
    """The lowest and the highest reward so far: of steps that ended an episode for good, and of the others."""

    low: float = 0.0
    high: float = 0.0
    last_low: float = 0.0
    last_high: float = 0.0

    @property
    def largest(self) -> float:
        return max(self.high, self.last_high)

    def take_in(self, rewards: np.ndarray, terminates: np.ndarray) -> None:
        earlier, last = rewards[~terminates], rewards[terminates]
        self.low, self.high = float(earlier.min(initial=self.low)), float(earlier.max(initial=self.high))
        self.last_low, self.last_high = float(last.min(initial=self.last_low)), float(last.max(initial=self.last_high))

    def joined(self, other: "RewardRange") -> "RewardRange":
        low, last_low = min(self.low, other.low), min(self.last_low, other.last_low)
        return RewardRange(low, max(self.high, other.high), last_low, max(self.last_high, other.last_high))


class Experience:
    """Two rings with the same row numbers: `seen` for observations and masks, and `steps` for the rest.

    A row's `parent` is the row whose action leads to its observation, or -1 - seed at an episode's start.
    """

    def __init__(self, spaces: Spaces, max_bytes: float) -> None:
        self.spaces = spaces
        seen: Columns = {**spaces.observations.parts, "allowed": ((spaces.actions.num_choices,), bool)}
        steps: Columns = {
            "action": ((spaces.actions.size,), np.float32),
            "reward": ((), np.float32),
            "success": ((), bool),  # true for the last step of a success
            "kind": ((), np.int8),
            "parent": ((), np.int64),
        }
        both = max_bytes / (row_bytes(seen) + row_bytes(steps))
        step_rows = min(max(both, STEPS_SHARE * max_bytes / row_bytes(steps)), MOST_ROWS)
        seen_rows = min((max_bytes - step_rows * row_bytes(steps)) / row_bytes(seen), step_rows)
        self.seen = Ring(seen, max(int(seen_rows), 2))
        self.steps = Ring(steps, max(int(step_rows), 2))
        self.rings = {"seen": self.seen, "steps": self.steps}
        self.reward_range = RewardRange()
        self.count = 0  # of all steps so far
        self._open: dict[str, list[list[int]]] = {}  # by player: the first row and the steps of each trace so far

    @property
    def first(self) -> int:
        """The oldest row that is still whole."""
        return max(self.seen.first, self.steps.first)

    @property
    def end(self) -> int:
        return self.steps.end

    def add(self, trace: Trace, player: str) -> StoredEpisode | None:
        """Returns the episode, if this ends one. A trace that does not begin one goes on from the player's last."""
        first, count, ending = self.end, len(trace.actions), trace.ending
        spans = self._open.pop(player, [])
        parents = np.arange(first - 1, first + count)
        if trace.earlier_steps == 0:
            spans = []
            parents[0] = NO_ROUTE if trace.seed is None or trace.seed >= -1 - NO_ROUTE else -1 - trace.seed
        else:
            parents[0] = self.parent_of(sum(spans[-1])) if spans else NO_ROUTE
        self._append(trace, parents)
        spans.append([first, count])
        if (trace.earlier_steps and len(spans) == 1) or spans[0][0] < self.steps.first:
            return None  # its beginning is not held
        if ending is None:
            self._open[player] = spans
            return None
        rows = np.concatenate([np.arange(start, start + steps) for start, steps in spans])
        return StoredEpisode(trace.seed, rows, ending.episode_return, ending.success)

    def observations(self, rows: np.ndarray) -> Packed:
        return {name: self.seen.take(name, rows) for name in self.spaces.observations.parts}

    def parent_of(self, row: int) -> int:
        steps = self.steps
        return int(steps.columns["parent"][row % steps.capacity]) if row >= steps.first else NO_ROUTE

    def route_through(self, row: int) -> Route | None:
        """The steps that end with that row's, by their parents. None if the first of them are not held."""
        rows = []
        while row >= 0:
            rows.append(row)
            row = self.parent_of(row)
        return None if row == NO_ROUTE else Route(-1 - row, self.steps.take("action", np.array(rows[::-1], np.int64)))

    def draw_steps(self, count: int, rng: np.random.Generator, newest: float = 1.0) -> np.ndarray:
        """Rows of steps, each as likely as any other in the `newest` share of the store. None if that holds no step.

        Replayed steps are left out. A route was chosen for where it led, so it repeats good luck.
        """
        rows = np.zeros(0, np.int64)
        first = self.end - math.ceil(newest * (self.end - self.first))
        while len(rows) < count and first < self.end:
            drawn = rng.integers(first, self.end, max(count, 256))
            drawn = drawn[self.steps.take("kind", drawn) == STEP]
            if not len(drawn):
                return drawn
            rows = np.append(rows, drawn)
        return rows[:count]

    def traces(self, newest: int = MOST_ROWS) -> tuple[np.ndarray, np.ndarray]:
        """In so many rows: the first of each run of steps that `draw_steps` draws from, and the row that ends it."""
        first, kinds = max(self.first, self.end - newest), self.steps.columns["kind"]
        place, count = first % len(kinds), self.end - first
        is_step = np.append(kinds[place : place + count], kinds[: max(place + count - len(kinds), 0)]) == STEP
        edges = first + np.flatnonzero(np.diff(is_step, prepend=False))
        return edges[::2], edges[1::2]

    def state_dict(self) -> dict[str, Any]:
        """Without the rows, which are saved once each, apart from the checkpoints."""
        spans = {name: [ring.first, ring.end] for name, ring in self.rings.items()}
        return {"rings": spans, "count": self.count, "open": self._open, "reward_range": asdict(self.reward_range)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """`state["pieces"]` brings each ring's rows. Those that it lacks count as forgotten."""
        for name, ring in self.rings.items():
            first, end = state["rings"][name]
            ring.refill(first, end, state.get("pieces", {}).get(name, ()))
        self.count, self.reward_range = state["count"], RewardRange(**state["reward_range"])
        self._open = {player: [list(span) for span in spans] for player, spans in state["open"].items()}

    def _append(self, trace: Trace, parents: np.ndarray) -> None:
        count, ending = len(trace.actions), trace.ending
        terminated = bool(ending and not ending.truncated)
        actions = np.zeros((count + 1, self.spaces.actions.size), np.float32)
        rewards, successes = np.zeros(count + 1), np.zeros(count + 1, bool)
        kinds = np.full(count + 1, REPLAYED if trace.replayed else STEP)
        actions[:count] = trace.actions.reshape(count, actions.shape[1])
        rewards[:count] = trace.rewards
        successes[count - 1] = bool(ending and ending.success)
        kinds[count] = TERMINAL if terminated else PAUSE
        steps = {"action": actions, "reward": rewards, "success": successes, "kind": kinds, "parent": parents}
        self.steps.append(steps, count + 1)
        self.seen.append(trace.obs | {"allowed": True if trace.allowed is None else trace.allowed}, count + 1)
        self.reward_range.take_in(trace.rewards, kinds[1:] == TERMINAL)
        self.count += count
