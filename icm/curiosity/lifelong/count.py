"""A count over the whole run (Strehl and Littman, 2008), for tasks with few enough observations to count.

A model's error is only a proxy for such a count: it rises again as the model forgets, and leads the agent back.
"""

import numpy as np
import torch
from torch import Tensor

from icm.curiosity.episodic.gates import fingerprints
from icm.curiosity.inputs import Blueprint
from icm.curiosity.lifelong.bonus import Bonus
from icm.curiosity.transitions import Transitions

SLOTS = 2**18  # pairs are hashed into these, so memory stays fixed; two that collide share a count


class Count(Bonus):
    exact = True
    counts: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.frames, self.choices = blueprint.spaces.observations.frames, len(blueprint.spaces.actions.choices)
        self.register_buffer("counts", torch.zeros(SLOTS, dtype=torch.int32))

    def score(self, transitions: Transitions) -> tuple[Tensor, dict[str, Tensor]]:
        """1 / sqrt(1 + how often this choice was made at this observation in earlier rollouts)."""
        counts = self.counts[self._slots(transitions)]
        return (1.0 + counts).rsqrt(), {"new_share": (counts == 0).float().mean()}

    def remember(self, transitions: Transitions) -> None:
        slots = self._slots(transitions)
        self.counts.index_add_(0, slots, torch.ones_like(slots, dtype=torch.int32))

    def _slots(self, transitions: Transitions) -> Tensor:
        """Continuous values never repeat, so they are left out of the action."""
        seen = torch.from_numpy(fingerprints(transitions.obs, self.frames).copy())[:, None]
        pairs = torch.cat([seen, transitions.action[:, : self.choices].long().cpu()], dim=1)
        return torch.from_numpy(fingerprints({"pairs": pairs}, 1) % np.int64(SLOTS)).to(self.counts.device)
