"""Stored steps, as if their goal had been one that was achieved later (HER; Andrychowicz et al., 2017)."""

from collections.abc import Callable

import numpy as np

from icm.config.constants import CONSTANTS
from icm.envs.spaces.observations import Goals, Leaf
from icm.envs.stepping.routes import Route
from icm.errors import EnvError
from icm.experience.returns import Windows, stored_outcomes
from icm.experience.store import Experience

Outcomes = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]  # as envs/goals.py gives them
ROWS_CHECKED, LEAST_AGREEMENT = 512, 0.97  # rounding may move a step across the edge of its goal
STEPS_BEFORE_A_MOVE = 10
RECENT_ROWS, TRACES_FOR_STARTS = 50_000, 64
BLUR_SIZES = np.geomspace(0.5, 0.01, 14, dtype=np.float32)
CANDIDATES = 2  # for each pair of a step and a goal that is kept


class Hindsight:
    """Goals are rows, packed as in the store."""

    def __init__(self, experience: Experience, goals: Goals, outcomes: Outcomes) -> None:
        self._experience, self._goals, self._outcomes = experience, goals, outcomes
        self._frames = experience.spaces.observations.frames

    def objection(self, rng: np.random.Generator) -> str | None:
        """Why the task's rules cannot be trusted with other goals, by what they say of the steps' own."""
        rows = self._experience.draw_steps(ROWS_CHECKED, rng)
        try:
            rewards, _ = self._ask(self._achieved(rows + 1), self.desired(rows))
        except EnvError as error:
            return str(error)
        paid = self._experience.steps.take("reward", rows)
        if np.isclose(rewards, paid, rtol=1e-3, atol=1e-4 * np.abs(paid).max()).mean() < LEAST_AGREEMENT:
            return "compute_reward(achieved_goal, desired_goal, {}) does not give the rewards that step() paid."
        return None

    def share_of_rows(self, rng: np.random.Generator) -> float:
        """That get another goal. It falls as episodes reach their own, whose longer returns carry further."""
        ends = rng.permutation(self._experience.traces(RECENT_ROWS)[1])[:ROWS_CHECKED]
        reached = self._is_met(ends, self.desired(ends - 1)).mean() if len(ends) else 0.0
        return max(CONSTANTS.most_relabelled * (1 - reached), CONSTANTS.least_relabelled)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and a goal for each: one near what was achieved later, or one that another episode was set.

        The second kind shows what is not reached, and keeps a goal from giving away which episode a row is from.
        """
        swapped = self._experience.draw_steps(int(CONSTANTS.swapped_goal_share * count), rng)
        rows, goals = self.draw_achieved(count - len(swapped), rng)
        goals = np.concatenate([self._blurred(goals, rng), rng.permutation(self.desired(swapped))])
        return np.append(rows, swapped), goals

    def draw_achieved(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Rows, each with a goal that was achieved later in its trace.

        Until the agent moves an object, nearly all such goals are met from the start, and teach nothing. So rows come
        from the traces that got somewhere, and few have met their goal already. Those teach to stay.
        """
        firsts, ends, _ = self._that_moved(self._experience.traces(), count, rng)
        chosen = rng.choice(len(ends), CANDIDATES * count, p=(ends - firsts) / (ends - firsts).sum())
        rows = rng.integers(firsts[chosen], ends[chosen])
        goals = self._achieved(rng.integers(rows, ends[chosen]) + 1)
        is_met = self._is_met(rows, goals)
        comes_last = is_met & (is_met.cumsum() > CONSTANTS.met_goal_share * count)
        kept = np.argsort(comes_last, kind="stable")[:count]
        return rows[kept], goals[kept]

    def draw_vectors(self, count: int, rng: np.random.Generator) -> np.ndarray:
        rows, goals = self.draw(count, rng)
        obs = self._experience.observations(rows)
        self.with_goals(obs, goals)
        return obs["vector"]

    def route_to_a_move(self, rng: np.random.Generator) -> Route | None:
        """To just before an episode began to move its achieved goal, as often as such episodes are rare."""
        firsts, ends, share = self._that_moved(self._experience.traces(RECENT_ROWS), TRACES_FOR_STARTS, rng)
        if rng.random() >= CONSTANTS.move_start_share * (1 - share):
            return None
        chosen = rng.integers(len(firsts))
        rows = np.arange(firsts[chosen], ends[chosen] + 1)
        moved = rows[self._is_met(rows, self._achieved(rows[:1]).repeat(len(rows), axis=0)).argmin()]
        last = int(moved - rng.integers(2, STEPS_BEFORE_A_MOVE))
        return self._experience.route_through(last) if last >= rows[0] else None

    def outcomes(self, windows: Windows, goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each step's reward under those goals, and whether it terminates. A crash costs and ends under any goal."""
        shape, before, after = windows.is_step.shape, windows.rows[:, :-1], windows.rows[:, 1:]
        achieved = self._achieved(after.ravel())
        own_rewards, own_ends = (part.reshape(shape) for part in self._ask(achieved, self.desired(before.ravel())))
        rewards, ends = (part.reshape(shape) for part in self._ask(achieved, goals.repeat(shape[1], axis=0)))
        paid, ended = stored_outcomes(self._experience, windows, "reward")
        return rewards + (paid - own_rewards), ends | (ended & ~own_ends)

    def desired(self, rows: np.ndarray) -> np.ndarray:
        return self._newest(self._goals.desired, rows)

    def with_goals(self, obs: dict[str, np.ndarray], goals: np.ndarray) -> None:
        """In place, and in every frame."""
        leaf = self._goals.desired
        obs[leaf.part].reshape(len(goals), self._frames, -1)[:, :, leaf.columns] = goals[:, None]

    def _blurred(self, goals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Moved as the task's own goals vary, and as far as leaves nearly all of them met.

        A goal that is hit exactly tells the critic that this was a lucky episode, whatever the action.
        """
        if self._goals.desired.kind != "vector":
            return goals
        own = self.desired(self._experience.draw_steps(len(goals), rng))
        blur, some = own - rng.permutation(own), goals[:ROWS_CHECKED]
        best = self._ask(some, some)[0]
        for size in BLUR_SIZES:
            if (self._ask(some, some + size * blur[:ROWS_CHECKED])[0] >= best).mean() >= CONSTANTS.blurred_goals_met:
                return goals + size * blur
        return goals

    def _achieved(self, rows: np.ndarray) -> np.ndarray:
        return self._newest(self._goals.achieved, rows)

    def _newest(self, leaf: Leaf, rows: np.ndarray) -> np.ndarray:
        ring = self._experience.seen
        frames = ring.columns[leaf.part].reshape(ring.capacity, self._frames, -1)
        return frames[:, -1, leaf.columns][rows % ring.capacity]

    def _ask(self, achieved: np.ndarray, desired: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._outcomes(self._goals.achieved.unpacked(achieved), self._goals.desired.unpacked(desired))

    def _that_moved(
        self, traces: tuple[np.ndarray, np.ndarray], most: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Of a sample of the traces, those that ended far from where they began, or else all; and their share."""
        sample = rng.choice(len(traces[0]), min(most, len(traces[0])), replace=False)
        firsts, ends = (rows[sample] for rows in traces)
        moved = ~self._is_met(firsts, self._achieved(ends))
        return (firsts[moved], ends[moved], moved.mean()) if moved.any() else (firsts, ends, 1.0)

    def _is_met(self, rows: np.ndarray, goals: np.ndarray) -> np.ndarray:
        return self._ask(self._achieved(rows), goals)[0] >= self._ask(goals, goals)[0]
