"""The curious policy goes on from a follower that has proved far better. PPO and the follower never share weights."""

import math
from collections.abc import Sequence

import torch

from icm.config.constants import CONSTANTS
from icm.learners.players import FEWEST_RECENT, Estimate, Player
from icm.learners.shares import Gains
from icm.nets.policy import Policy
from icm.rollout.rollout import Rollout
from icm.system.nested import sent, take_rows

FEWEST_EPISODES = 4
ROWS_JUDGED = 256
FLATTENING, MOST_FLATTENINGS = 0.8, 20


def proven_follower(curious: Player, followers: Sequence[Player], gains: Gains, step: int) -> Player | None:
    """One that is far ahead in episodes with sampled actions, and near the best episode there has been.

    One that is merely ahead may have settled for little, such as for ending each episode at once to save its costs.
    """
    tried = [player for player in followers if len(player.scores) >= FEWEST_EPISODES]
    if not (tried and len(curious.scores)):
        return None
    estimates = {player.name: Estimate.of(player.scores.recent(step)) for player in (curious, *tried)}
    best = max(tried, key=lambda player: estimates[player.name].mean)
    is_near_the_best = gains.regret(estimates[best.name].mean) < CONSTANTS.adoption_margin
    return best if is_near_the_best and is_far_ahead(estimates[best.name], estimates[curious.name], gains) else None


def is_far_ahead(first: Estimate | None, second: Estimate | None, gains: Gains) -> bool:
    if not (first and second):
        return False
    return first.lead_over(second, CONSTANTS.winning_margin) > CONSTANTS.adoption_margin * gains.reach > 0


def adopt(curious: Player, follower: Player, rollout: Rollout) -> None:
    curious.act_like(follower.policy)
    curious.scores.load(follower.scores.table()[-FEWEST_RECENT:])
    if curious.policy.spaces.actions.choices:
        _flatten_choices(curious.policy, rollout)


@torch.no_grad()
def _flatten_choices(policy: Policy, rollout: Rollout) -> None:
    """Until it explores again. The likeliest actions stay the same."""
    coder, rows = policy.distribution.coder, (rollout.obs, rollout.fields.memory[:-1].flatten(0, 1))
    features, _ = policy.features(*sent(take_rows(rows, slice(ROWS_JUDGED)), policy.device))
    least_entropy = CONSTANTS.adopted_entropy * sum(map(math.log, policy.spaces.actions.choices))
    for _ in range(MOST_FLATTENINGS):
        log_probabilities = coder.log_probabilities(policy.actor(*features))
        if -(log_probabilities.exp() * log_probabilities).sum((1, 2)).mean() >= least_entropy:
            return
        for parameter in policy.actor[-1].parameters():
            parameter[..., : coder.num_choices] *= FLATTENING
