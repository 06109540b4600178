"""For tasks that name a goal, as Gymnasium's `achieved_goal` and `desired_goal` do.

A step that pushed the right way for some other goal is imitated as if that had been its goal. A map says which way is
right, so a few episodes teach the way to every goal, and also to those that none of them reached.
"""

from typing import Any

import numpy as np
import torch

from icm.experience.goal_map import MOST_AXES, GoalMap
from icm.experience.store import STEP, Experience
from icm.nets.policy import Policy

GOALS_AN_UPDATE = 48
BEST_SHARE = 0.15  # of random pairs of a step and a goal, those that are imitated
LEAST_CONTROL = 0.2  # the share of a push that its action must explain


class Hindsight:
    def __init__(self, experience: Experience, policy: Policy, achieved: slice, desired: slice) -> None:
        self._experience, self._policy, self._achieved, self._desired = experience, policy, achieved, desired
        self._map = GoalMap(achieved.stop - achieved.start)
        self._mapped = 0  # rows
        self._effects: np.ndarray | None = None  # the push of each term of an action, as a rule

    @classmethod
    def if_possible(cls, experience: Experience, policy: Policy) -> "Hindsight | None":
        """The goal must be a few amounts, to be mapped; and no picture, frame or memory may give the true one away."""
        layout = policy.spaces.observations
        vectors = {leaf.name: leaf for leaf in layout.leaves if leaf.kind == "vector"}
        achieved, desired = vectors.get("achieved_goal"), vectors.get("desired_goal")
        if not (achieved and desired) or policy.memory or layout.frames > 1 or list(layout.parts) != ["vector"]:
            return None
        fits = achieved.shape == desired.shape and np.prod(achieved.shape) <= MOST_AXES
        return cls(experience, policy, achieved.columns, desired.columns) if fits else None

    def relabelled(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray] | None:
        """Rows to imitate, and their vectors with other goals.

        None where the actions do not move the achieved goal at once, as when it is an object to get to first.
        """
        experience = self._experience
        self._map_new_steps()
        rows = experience.draw_steps(round(count / BEST_SHARE), rng)
        rows = rows[(rows > experience.first) & (experience.steps.take("kind", rows - 1) == STEP)]
        if not (self._map.width and len(rows)):
            return None
        places = self._places(rows)
        # A push is a move less the one before it: what the action did, rather than momentum.
        push = self._places(rows + 1) - 2 * places + self._places(rows - 1)
        if (explained := self._explained(push, experience.steps.take("action", rows))) is None:
            return None
        goals = experience.seen.take("vector", rng.choice(rows, GOALS_AN_UPDATE))[:, self._desired]
        goal_of = rng.integers(GOALS_AN_UPDATE, size=len(rows))
        headings = self._map.headings(places, goals, goal_of)
        # The hardest pushes are rebounds, which would teach running into walls. So the action must agree.
        merits = np.minimum(*((part * headings).sum(1) for part in (push, explained)))
        best = rng.permutation(np.argsort(-merits)[: max(round(BEST_SHARE * len(rows)), 1)])
        vectors = experience.seen.take("vector", rows[best])
        vectors[:, self._desired] = goals[goal_of[best]]
        return rows[best], vectors

    def state_dict(self) -> dict[str, Any]:
        return {"map": self._map.state_dict(), "mapped": self._mapped, "effects": self._effects}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._map.load_state_dict(state["map"])
        self._mapped, self._effects = state["mapped"], state.get("effects")

    def _map_new_steps(self) -> None:
        experience = self._experience
        rows = np.arange(max(self._mapped, experience.first), experience.end)
        rows = rows[experience.steps.take("kind", rows) == STEP]
        if len(rows):
            self._map.add(self._places(rows), self._places(rows + 1))
        self._mapped = experience.end

    def _places(self, rows: np.ndarray) -> np.ndarray:
        return self._experience.seen.take("vector", rows)[:, self._achieved]

    def _explained(self, push: np.ndarray, action: np.ndarray) -> np.ndarray | None:
        """The push that each action gives as a rule, by least squares.

        The last good fit is kept: a skilled policy moves so smoothly that its steps no longer show the rule.
        """
        terms = self._policy.distribution.coder.encode(torch.from_numpy(action).to(self._policy.device)).cpu().numpy()
        effects = np.linalg.lstsq(terms, push, rcond=None)[0]
        # By medians, since a few collisions would outweigh all other steps.
        parts = push - terms @ effects, push
        left, whole = (np.median(np.square(part, dtype=np.float64).sum(1)) for part in parts)
        if left < (1 - LEAST_CONTROL) * whole:
            self._effects = effects
        return None if self._effects is None else terms @ self._effects
