"""Changes to one square of a grid that are seldom undone, as when a lock gives way or a box is broken open.

They lead on, though they show little that is new. One that costs, as when something is smashed, does not count.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from icm.envs.spaces.observations import ObservationLayout
from icm.nets.grids import is_grid
from icm.rollout.rollout import Rollout

FEWEST_SEEN, MOST_UNDONE = 4, 0.02  # times that a change was made, and how often its reverse was, as a share of those
MOST_KINDS = 100_000

Change = tuple[int, bytes, bytes]  # which grid, and the square's codes before and after


class Breakthroughs:
    def __init__(self, layout: ObservationLayout) -> None:
        self.grids, self._frames = [leaf for leaf in layout.leaves if is_grid(leaf)], layout.frames
        self._counts: Counter[Change] = Counter()

    def find(self, rollout: Rollout) -> Tensor:
        """[time, env, 1]: 1 for each step that made one. The rollout's own changes are counted first."""
        changes = list(self._lone_changes(rollout))
        self._counts.update(change for _, change, _ in changes)
        found = torch.zeros(len(rollout.action))
        found[[row for row, change, hides in changes if not hides and self._is_one_way(*change)]] = 1
        rewards = rollout.fields.extrinsic[..., 0].flatten()
        found[rewards < rewards.median()] = 0
        if len(self._counts) > MOST_KINDS:
            self._counts = Counter(dict(self._counts.most_common(MOST_KINDS // 2)))
        return found.view(*rollout.is_first.shape, 1)

    def state_dict(self) -> dict[str, Any]:
        return {"counts": [[grid, old.hex(), new.hex(), count] for (grid, old, new), count in self._counts.items()]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        rows = state["counts"]
        self._counts = Counter({(grid, bytes.fromhex(old), bytes.fromhex(new)): n for grid, old, new, n in rows})

    def _is_one_way(self, grid: int, old: bytes, new: bytes) -> bool:
        made = self._counts[grid, old, new]
        return made >= FEWEST_SEEN and self._counts[grid, new, old] < MOST_UNDONE * made

    def _lone_changes(self, rollout: Rollout) -> Iterator[tuple[int, Change, bool]]:
        """Each with its row, and whether a square went out of sight, which codes that are all 0 are taken to mean.

        A move changes several squares, or hides some. So does shutting a door, which must still count as undoing.
        """
        rows = len(rollout.action)
        newest = [
            side["codes"].numpy().reshape(rows, self._frames, -1)[:, -1] for side in (rollout.obs, rollout.next_obs)
        ]
        for index, leaf in enumerate(self.grids):
            squares = leaf.shape[0] * leaf.shape[1]
            before, after = (codes[:, leaf.columns].reshape(rows, squares, -1).astype(np.uint8) for codes in newest)
            changed = (before != after).any(2) & before.any(2) & after.any(2)
            hides = np.any(before.any(2) & ~after.any(2), axis=1)
            for row, square in zip(*np.nonzero(changed & (changed.sum(1, keepdims=True) == 1)), strict=True):
                yield int(row), (index, before[row, square].tobytes(), after[row, square].tobytes()), bool(hides[row])
