"""How fast the policy may move: the schedules of the rate, and the rules that watch the KL."""

import math
from typing import Any

from icm.config.settings import PPOSettings

SLOWEST, FASTEST = 1e-5, 1e-2
FACTOR = 1.5


def scheduled_rate(start: float, schedule: str, progress: float) -> float:
    """`progress` is the share of updates already done, so even the last update has a rate above zero."""
    shares = {"linear": 1 - progress, "cosine": (1 + math.cos(math.pi * progress)) / 2}
    return start * shares.get(schedule, 1.0)


def adapted_rate(rate: float, kl: float, target: float) -> float:
    """Divided by 1.5 above twice the target, and multiplied by 1.5 below half of it."""
    rate = rate / FACTOR if kl > 2 * target else rate * FACTOR if kl < target / 2 else rate
    return min(max(rate, SLOWEST), FASTEST)


class LearningRateSchedule:
    def __init__(self, settings: PPOSettings) -> None:
        self.settings, self.rate = settings, settings.lr
        self.adaptive, self.target = settings.lr_schedule == "adaptive", settings.kl_target
        self.stops = self.target is not None and (
            not self.adaptive if settings.early_stop is None else settings.early_stop
        )

    def begin(self, progress: float, factor: float = 1.0) -> None:
        if not self.adaptive:
            self.rate = factor * scheduled_rate(self.settings.lr, self.settings.lr_schedule, progress)

    def allows_step(self, kl: float) -> bool:
        """Takes a minibatch's KL from the policy that collected it, before its step. False ends the update."""
        assert self.target is not None
        if self.adaptive:
            self.rate = adapted_rate(self.rate, kl, self.target)
        return not (self.stops and kl > FACTOR * self.target)

    def state_dict(self) -> dict[str, Any]:
        return {"rate": self.rate, "start": self.settings.lr}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["start"] == self.settings.lr:  # or ppo.lr has been edited, and the rate starts again from there
            self.rate = state["rate"]
