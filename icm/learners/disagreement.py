"""Noticing that the way to succeed most often is not the way to the best return."""

import logging
from typing import Any

import numpy as np

from icm.config.constants import CONSTANTS
from icm.learners.players import Estimate

FEWEST_EPISODES = 30
MARGIN = CONSTANTS.clear_margin

log = logging.getLogger(__name__)


class Disagreement:
    """It remembers the stretch of episodes that was surely best by the figure which is not the objective."""

    def __init__(self, objective: str) -> None:
        self._objective = objective
        self._rival: tuple[float, Estimate] | None = None  # its mean objective, and its other figure
        self.is_found = False

    def note(self, scores: np.ndarray) -> None:
        """Rows of (the objective, the other figure), of one policy."""
        if len(scores) < FEWEST_EPISODES:
            return
        other = Estimate.of(scores[:, 1])
        if self._rival is None or other.assured(MARGIN) > self._rival[1].assured(MARGIN):
            self._rival = float(scores[:, 0].mean()), other

    def check(self, scores: np.ndarray) -> None:
        """Against the same rows for the agent. It says so once."""
        if self.is_found or self._rival is None or len(scores) < FEWEST_EPISODES:
            return
        objective, other = self._rival
        own_objective, own_other = Estimate.of(scores[:, 0]), Estimate.of(scores[:, 1])
        if other.lead_over(own_other, MARGIN) <= 0 or objective >= own_objective.assured(MARGIN):
            return
        self.is_found = True
        own, rival = (own_objective.mean, own_other.mean), (objective, other.mean)
        kept, instead = "return", "success"
        if self._objective == "success":
            own, rival, kept, instead = own[::-1], rival[::-1], instead, kept
        log.warning(
            "Success and the return disagree: the agent's way returns %.4g and succeeds %.0f%% of the time, and "
            "another returns %.4g and succeeds %.0f%%. The agent is chosen by its %s. Set objective=%s for the other.",
            *(own[0], 100 * own[1], rival[0], 100 * rival[1], kept, instead),
        )

    def state_dict(self) -> dict[str, Any]:
        return {"rival": self._rival and [self._rival[0], *self._rival[1]], "is_found": self.is_found}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rival = state["rival"] and (state["rival"][0], Estimate(*state["rival"][1:]))
        self.is_found = state["is_found"]
