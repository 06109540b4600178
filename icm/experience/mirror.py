"""A ring's copy on a GPU, so that each row travels there once, however often it is learned from."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from icm.experience.ring import Ring
from icm.system.frames import has_room


class Mirror:
    def __init__(self, ring: Ring, device: torch.device) -> None:
        self._ring, self._device = ring, device
        self._copies: dict[str, Tensor] = {}
        self._end = 0  # of the rows that have been sent

    def columns(self) -> dict[str, Any]:
        """The ring's own on the CPU, or if they would crowd the GPU."""
        ring, device = self._ring, self._device
        if not self._copies:
            if device.type != "cuda" or not has_room(sum(part.nbytes for part in ring.columns.values()), device):
                return ring.columns
            self._copies = {
                name: torch.empty_like(torch.from_numpy(part), device=device) for name, part in ring.columns.items()
            }
        fresh, self._end = ring.since(self._end), ring.end
        places = torch.from_numpy(np.arange(fresh.first, fresh.end) % ring.capacity).to(device)
        for name, part in fresh.columns.items():
            self._copies[name][places] = torch.from_numpy(part).to(device)
        return self._copies
