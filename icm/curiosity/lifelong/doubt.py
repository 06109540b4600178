"""What can still be learned at a state: how much all forward models that fit the steps so far disagree there.

Take the models that are linear in h(f), a fixed set of waves over the ICM's features (Rahimi and Recht, 2007).
Fitted by ridge regression, their spread at f is, whatever they are to predict,

    doubt(f) = sqrt(h' (I + the sum of h h' over the steps so far)^-1 h).

It is near 1 where nothing like f has been seen, and 1 / sqrt(n) after n visits. Unlike an error, it falls just as
fast where the outcome is random, since all of those models come to predict its mean.
"""

import math
from typing import Any

import torch
from torch import Tensor

WAVES = 256
FREQUENCY = 1.4  # for features with a root mean square of 1
SHORTEST_MEMORY, MEMORY_SHARE = 20_000, 0.25  # in steps, and as a share of all. Old ones fade, since the features drift


class Doubt:
    def __init__(self, feature_size: int) -> None:
        """It draws from torch's global generator."""
        self._frequencies = torch.randn(feature_size, WAVES) * FREQUENCY / math.sqrt(feature_size)
        self._phases = 2 * math.pi * torch.rand(WAVES)
        self._sums, self._steps = torch.zeros(WAVES, WAVES), 0
        self._whitening: Tensor | None = None

    def __call__(self, features: Tensor, visits: bool = False) -> Tensor:
        """For each row. If these are `visits`, they count first."""
        waves = torch.nn.functional.normalize(torch.addmm(self._phases, features, self._frequencies).cos_(), dim=1)
        if visits:
            self._steps += len(waves)
            kept = math.exp(-len(waves) / max(SHORTEST_MEMORY, MEMORY_SHARE * self._steps))
            self._sums, self._whitening = torch.addmm(self._sums, waves.T, waves, beta=kept), None
        if self._whitening is None:
            identity = torch.eye(WAVES, dtype=torch.float64)
            ridge = 1 + 1e-6 * float(self._sums.trace())  # above the rounding of the sums
            root = torch.linalg.cholesky_ex(self._sums + ridge * identity).L
            self._whitening = torch.linalg.solve_triangular(root, identity, upper=False).T.float()
        return torch.linalg.vector_norm(waves @ self._whitening, dim=1)

    def state_dict(self) -> dict[str, Any]:
        return {"frequencies": self._frequencies, "phases": self._phases, "sums": self._sums, "steps": self._steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._frequencies, self._phases, self._sums = (state[name] for name in ("frequencies", "phases", "sums"))
        self._steps, self._whitening = state["steps"], None
