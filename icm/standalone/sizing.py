"""How large the bonus is, where nothing is known of the trainer or of the reward's units."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from icm.config.settings import CuriositySettings
from icm.curiosity.scaling import BonusScaler

SHARE_OF_PRIZE = 0.03
RECENT_ROWS = 2048  # a few steps cannot be standardised by themselves
RECENT_EPISODES = 30


class Prizes:
    """The largest reward so far, and how often episodes get one like it."""

    def __init__(self, num_envs: int) -> None:
        self.largest = 0.0
        self._open = np.full(num_envs, -np.inf)  # the largest reward of each open episode
        self._recent: deque[float] = deque(maxlen=RECENT_EPISODES)

    def note(self, rewards: np.ndarray, is_first: np.ndarray) -> None:
        """Both are [time, env]."""
        self.largest = max(self.largest, float(rewards.max()))
        for step in range(len(rewards)):
            if (starts := is_first[step]).any():
                self._recent.extend(self._open[starts & np.isfinite(self._open)].tolist())
                self._open[starts] = -np.inf
            np.maximum(self._open, rewards[step], out=self._open)

    @property
    def rate(self) -> float:
        return sum(best > self.largest / 2 for best in self._recent) / RECENT_EPISODES

    def state_dict(self) -> dict[str, Any]:
        return {"largest": self.largest, "open": self._open, "recent": list(self._recent)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.largest, self._open = state["largest"], state["open"]
        self._recent = deque(state["recent"], RECENT_EPISODES)


class StandaloneScaler(BonusScaler):
    def __init__(self, settings: CuriositySettings, num_envs: int) -> None:
        super().__init__(settings)
        self.prizes = Prizes(num_envs)
        self.worth: Callable[[float], float] = float  # of a reward, to a trainer that rescales them as it goes
        self._recent_novelty = torch.zeros(0, 1)

    @property
    def _prize(self) -> float:
        return self.worth(self.prizes.largest) if self.prizes.largest else 1.0

    @property
    def clip(self) -> float:
        """Unless it was set, it grows with the scale, or a large reward would flatten the bonus to a sign."""
        own = self.settings
        return own.clip * (self._prize if own.scale == "auto" and "clip" not in own.model_fields_set else 1)

    def scale_at(self, progress: float) -> float:
        own = self.settings
        scale = SHARE_OF_PRIZE * self._prize if own.scale == "auto" else own.scale
        if own.decay != "auto" and own.decay:
            scale *= max(0.0, 1 - progress / own.decay)
        return scale * (1 - self.prizes.rate) if own.yields else scale

    def __call__(self, novelty: Tensor, progress: float) -> Tensor:
        if self.normalization != "centred":
            return super().__call__(novelty, progress)
        window = torch.cat([self._recent_novelty, novelty])[-max(RECENT_ROWS, len(novelty)) :]
        self._recent_novelty = window[-RECENT_ROWS:]
        return super().__call__(window, progress)[-len(novelty) :]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"prizes": self.prizes.state_dict(), "recent_novelty": self._recent_novelty}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.prizes.load_state_dict(state["prizes"])
        self._recent_novelty = state["recent_novelty"]
