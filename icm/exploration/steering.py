"""What the recipe changes in PPO's update on a sparse task."""

import torch
from torch import Tensor

from icm.exploration.explorer import Explorer
from icm.exploration.successes import Standard
from icm.exploration.visits import wasted_steps
from icm.ppo.ppo import Steering
from icm.rollout.rollout import Rollout

PRIZE = 5.0  # large enough for the critic's own error not to hide the bonus
ENTROPY = 0.01
RATE_FACTOR = 3.0
CIRCLE_COST, CIRCLE_COST_IF_STUCK = 1.0, 15.0  # in standard deviations of the advantages


def scaled_rewards(rollout: Rollout, standard: Standard) -> Tensor:
    """A prize for success, and the task's own reward over its size. Costs count only as far as success is usual."""
    given = rollout.fields.extrinsic[..., :1]
    counted = standard.rate * given if standard.has_flag else torch.where(given > 0, given, standard.rate * given)
    rewards = counted / (standard.reward_size or 1.0)
    for row, ending in rollout.endings.items():
        if standard.is_met(ending.episode_return, ending.success) and (standard.has_flag or not ending.truncated):
            rewards.view(-1)[row] += 1
    return rewards.clamp(-2, 2) * PRIZE


def steer(rollout: Rollout, explorer: Explorer) -> Steering:
    """Bold at first, and then careful. On changing levels, fewer epochs keep the policy from learning each by heart."""
    entropy, rate = ENTROPY * explorer.parts.entropy, explorer.standard.rate
    if not explorer.parts.sharpening:
        return Steering(entropy)
    cooling, epochs_share = (0.3, 0.5) if explorer.task.changing_level else (0.7, 1.0)
    cost = rate * (CIRCLE_COST + CIRCLE_COST_IF_STUCK * explorer.deterministic_failures)
    return Steering(
        entropy, RATE_FACTOR * (1 - cooling * rate), -cost * wasted_steps(rollout, explorer.cells), epochs_share
    )
