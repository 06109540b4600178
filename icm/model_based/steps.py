"""Steps as numbers, so that the real one and the model's can be compared.

A step's *outcome* is its next state, its reward, and 1 if it terminated. Its *gap* is the real outcome minus the
model's, and an *error* is the Euclidean length of a gap.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from icm.envs.spaces.trees import leaves

REWARD, TERMINATED = -2, -1  # their places in an outcome


def outcome_of(state: np.ndarray, reward: float, terminated: bool) -> np.ndarray:
    return np.append(state, (reward, terminated))


def flat(space: Space, value: Any) -> np.ndarray:
    """Amounts as they are, and each choice one-hot."""
    return np.asarray(spaces.flatten(space, value), np.float64)


class StepLayout:
    """A step's *input* is the state that it starts from, with each angle as a sine and a cosine, and its action."""

    def __init__(self, state_size: int, angles: Sequence[int], action_space: Space) -> None:
        self.state_size, self.outcome_size = state_size, state_size + 2
        self._angles, self._action_space = list(angles), action_space
        chosen = [[not isinstance(leaf, spaces.Box)] * spaces.flatdim(leaf) for _, leaf in leaves(action_space)]
        self.is_choice = np.concatenate([[False] * (state_size + len(angles)), *chosen])
        self.input_size = len(self.is_choice)

    def input_of(self, state: np.ndarray, action: Any) -> np.ndarray:
        if not self._angles:
            return np.concatenate([state, flat(self._action_space, action)])
        angles = state[self._angles]
        row = np.concatenate([state, np.cos(angles), flat(self._action_space, action)])
        row[self._angles] = np.sin(angles)
        return row

    def wrapped(self, rows: np.ndarray) -> np.ndarray:
        """States or gaps, with their angles between -pi and pi."""
        rows = rows.copy()
        rows[..., self._angles] = (rows[..., self._angles] + np.pi) % (2 * np.pi) - np.pi
        return rows


class Experience:
    """Every real step so far: its input, and its gap from the model as that was given."""

    def __init__(self, layout: StepLayout) -> None:
        self.inputs, self.gaps = np.zeros((0, layout.input_size)), np.zeros((0, layout.outcome_size))

    def __len__(self) -> int:
        return len(self.inputs)

    def add(self, inputs: np.ndarray, gaps: np.ndarray) -> None:
        self.inputs, self.gaps = np.concatenate([self.inputs, inputs]), np.concatenate([self.gaps, gaps])

    def state_dict(self) -> dict[str, Any]:
        return {"inputs": self.inputs, "gaps": self.gaps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.inputs, self.gaps = state["inputs"], state["gaps"]
