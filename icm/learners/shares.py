"""Who gets the steps: the policy that is likeliest to be the best, and those who explore while no policy gains."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from icm.config.constants import CONSTANTS
from icm.envs.stepping.routes import Trace
from icm.learners.players import CURIOUS, Estimate

WALKS, TRIALS, APPROACHES = "walks", "trials", "approaches"
DRAWS = 256
FAIR_CHANCE = 0.2


def chances_of_being_best(estimates: Mapping[str, Estimate | None], rng: np.random.Generator) -> dict[str, float]:
    """By draws from each mean's sampling distribution (Thompson, 1933). One that has not played counts as the best."""
    known = [estimate for estimate in estimates.values() if estimate] or [Estimate(0.0, 0.0, 1)]
    top = max(known, key=lambda estimate: estimate.mean)
    pooled = float(np.mean([estimate.variance for estimate in known]))
    rows = [estimate or top for estimate in estimates.values()]
    errors = np.array([np.sqrt((row.variance + pooled) / 2 / row.episodes) for row in rows])
    draws = np.array([row.mean for row in rows]) + errors * rng.standard_normal((DRAWS, len(rows)))
    wins = (draws == draws.max(1, keepdims=True)).sum(0)
    return dict(zip(estimates, (wins / wins.sum()).tolist(), strict=True))


def divide(chances: Mapping[str, float], claims: Mapping[str, float], walks: float, trials: float) -> dict[str, float]:
    """Shares that sum to 1. Of what walks and trials leave, each policy gets its claim, and the rest goes by chances.

    If the curious policy's share would still fall short, the others make up for it.
    """
    least, unclaimed = CONSTANTS.least_follower_share, 1 - sum(claims.values())
    rest = max(1 - walks - trials - least * len(chances), 0)
    shares = {name: least + rest * (claims.get(name, 0) + unclaimed * chance) for name, chance in chances.items()}
    curious = max(shares.pop(CURIOUS), CONSTANTS.curious_share)
    shares |= {WALKS: walks, TRIALS: trials}
    others = sum(shares.values())
    if not others:
        return {CURIOUS: 1.0}
    return {CURIOUS: curious} | {name: share * (1 - curious) / others for name, share in shares.items()}


@dataclass
class Gains:
    """When the run last got anywhere. Scores are in the objective's own units, and only their proportions matter."""

    random_score: float | None = None  # the mean of the first episodes
    highest: float = 0.0  # the best episode's score
    policy_mark: float = 0.0  # the best policy's, at its last gain
    episode_mark: float = 0.0  # the best episode's, at the last find
    last_gain: int = 0  # a step
    last_leads: dict[str, int] = field(default_factory=dict)  # by player: the step at which it last had a fair chance

    @property
    def reach(self) -> float:
        """From what takes no skill to the best episode. That is random play, or earning nothing, if it can gain."""
        if self.random_score is None:
            return 0.0
        return self.highest - (max(self.random_score, 0) if self.highest > 0 else self.random_score)

    def regret(self, score: float) -> float:
        """How far a policy lies below the best episode: 0 at it, and 1 with no skill."""
        return min(max((self.highest - score) / self.reach, 0), 1) if self.reach > 0 else 0.0

    def note(self, step: int, leader: Estimate, highest: float, chances: Mapping[str, float]) -> None:
        if self.random_score is None:
            self.random_score = self.policy_mark = leader.mean
            self.episode_mark = highest
        self.highest = highest
        if leader.assured(CONSTANTS.winning_margin) > self.policy_mark + CONSTANTS.least_gain * self.reach:
            self.policy_mark, self.last_gain = leader.mean, step
        is_a_find = highest - self.episode_mark > self.reach / 2
        if is_a_find:
            self.episode_mark, self.last_gain = highest, step
        for name, chance in chances.items():
            if is_a_find or chance > FAIR_CHANCE or name not in self.last_leads:
                self.last_leads[name] = step

    def stall(self, step: int) -> float:
        """0 at a gain, and near 1 once the run is several times as long as it was then."""
        return 1 - (self.last_gain / step) ** 2

    def effort(self, name: str, step: int) -> float:
        """The share of its arithmetic that a follower gets. It falls while that trails, or while nobody gains."""
        last_use = min(self.last_leads.get(name, step), self.last_gain + CONSTANTS.patience)
        return CONSTANTS.patience / max(step - last_use, CONSTANTS.patience)

    def state_dict(self) -> dict[str, Any]:
        return asdict(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


@dataclass
class Ledger:
    """Each mapping is by the name of whoever takes the steps."""

    shares: dict[str, float] = field(default_factory=lambda: {CURIOUS: 1.0})
    credit: dict[str, float] = field(default_factory=dict)  # the steps that it may still take
    steps: dict[str, int] = field(default_factory=dict)  # that it has taken. The curious policy has the rest
    practice: float = 0.0  # the share of the curious policy's episodes
    longest_episode: int = 0
    usual_episode: float = 0.0  # the mean length of recent ones
    first_reward: int | None = None  # above 0
    first_success: int | None = None
    successes: int = 0
    success_returns: float = 0.0  # their sum
    timeouts: int = 0
    shown_steps: int = 0  # of demonstrations, which the store counts and the run does not
    last_adoption: int = 0
    last_share_out: int = 0
    normalized_rows: int = 0  # of the store, those that the statistics of observations have taken in

    def note(self, trace: Trace, stored_steps: int) -> None:
        """Steps that the run has just taken, and stored."""
        step, ending = stored_steps - self.shown_steps, trace.ending
        if self.first_reward is None and (paid := trace.rewards > 0).any():
            self.first_reward = step - len(paid) + int(paid.argmax()) + 1
        if ending and ending.success:
            self.first_success = self.first_success or step
            self.successes += 1
            self.success_returns += ending.episode_return
        self.timeouts += bool(ending and ending.truncated)

    def earn_credit(self, curious_steps: int) -> None:
        for name, share in self.shares.items():
            self.credit[name] = self.credit.get(name, 0.0) + curious_steps * share / self.shares[CURIOUS]

    def state_dict(self) -> dict[str, Any]:
        return asdict(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
