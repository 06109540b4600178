"""What was lately tried from this very observation, and the previous action, as flags.

In a level that is seen only in part, they tell a policy which ways it has searched already.
"""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from icm.envs.footprints import TRIES

WINDOW = 256  # steps
_LEAST = np.array(TRIES)[:, None]


class Tries(NamedTuple):
    weights: np.ndarray  # of the columns of [vector, codes]. Whole numbers, so that their sum is an exact mark
    actions: np.ndarray  # each choice, from 1

    @property
    def size(self) -> int:
        return (len(TRIES) + 1) * len(self.actions)

    def read(self, xp: ModuleType, present: Any, history: Any, previous: Any) -> tuple[list[Any], list[Any]]:
        """The flags, and the next history: the marks of the last steps, and then the choices before each.

        `previous` counts from 1, and is 0 as an episode begins. `xp` is NumPy or torch.
        """
        mark, actions = present @ xp.asarray(self.weights)[:, None], xp.asarray(self.actions)
        choices = xp.concatenate([history[:, WINDOW + 1 :], previous], 1)
        made_here = choices * (history[:, :WINDOW] == mark)
        tries = (made_here[:, None] == actions[:, None]).sum(2)
        flags = (tries[:, None] >= xp.asarray(_LEAST)).reshape(-1, self.size - len(self.actions))
        return [flags, previous == actions], [history[:, 1:WINDOW], mark, choices]
