"""What was lately tried from this very observation, and the previous action, as flags.

In a level that is seen only in part, they tell a policy which ways it has searched already.
"""

from collections import deque
from functools import lru_cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

TRIES = (1, 2, 4, 8, 16, 32)  # each action has a flag for each, once it has been tried that often
WINDOW = 256  # steps
_LEAST = np.array(TRIES)[:, None]


class Tries(NamedTuple):
    weights: np.ndarray  # of the columns of [vector, codes]. Whole numbers, so that their sum is an exact mark
    actions: np.ndarray  # each choice, from 1

    @property
    def size(self) -> int:
        return (len(TRIES) + 1) * len(self.actions)

    def marks(self, xp: ModuleType, present: Any) -> Any:
        return present @ xp.asarray(self.weights)[:, None]

    def read(self, xp: ModuleType, present: Any, history: Any, previous: Any) -> tuple[list[Any], list[Any]]:
        """The flags, and the next history: the marks of the last steps, and then the choices before each.

        `previous` counts from 1, and is 0 as an episode begins. `xp` is NumPy or torch.
        """
        mark, actions = self.marks(xp, present), xp.asarray(self.actions)
        choices = xp.concatenate([history[:, WINDOW + 1 :], previous], 1)
        made_here = choices * (history[:, :WINDOW] == mark)
        tries = (made_here[:, None] == actions[:, None]).sum(2)
        flags = (tries[:, None] >= xp.asarray(_LEAST)).reshape(-1, self.size - len(self.actions))
        return [flags, previous == actions], [history[:, 1:WINDOW], mark, choices]


class RecentTries:
    """`Tries.read` for one episode. It keeps the counts from step to step, which is several times faster."""

    def __init__(self, actions: int) -> None:
        self._marks, self._choices = deque([0.0] * WINDOW, WINDOW), deque([0] * WINDOW, WINDOW)
        self._counts: dict[float, list[int]] = {}  # by mark, and then by choice from 1
        self._untried = [0] * (1 + actions)

    @property
    def history(self) -> np.ndarray:
        return np.array([[*self._marks, *self._choices]], np.float32)

    def push(self, mark: float, previous: int) -> np.ndarray:
        marks, counts = self._marks, self._counts
        self._choices.append(previous)
        if previous:
            counts.setdefault(marks[-1], self._untried.copy())[previous] += 1
        flags = flags_of(tuple(counts.get(mark, self._untried)[1:]), previous - 1)
        if oldest := self._choices[0]:
            counts[marks[0]][oldest] -= 1
            if not any(counts[marks[0]]):
                del counts[marks[0]]
        marks.append(mark)
        return flags


@lru_cache(maxsize=2**14)
def flags_of(counts: tuple[int, ...], previous: int | None) -> np.ndarray:
    """From how often each choice was tried here. The result is shared, so it must not be changed."""
    flags = [times >= least for least in TRIES for times in counts]
    return np.array(flags + [choice == previous for choice in range(len(counts))], np.uint8)
