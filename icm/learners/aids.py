"""What the default method adds to the curious policy's update. `classic` has none of it."""

from dataclasses import dataclass

from torch import Tensor

from icm.config.constants import CONSTANTS
from icm.exploration.breakthroughs import Breakthroughs
from icm.exploration.visits import CellVisits
from icm.learners.demonstrations import Demonstrations
from icm.ppo.ppo import Steering
from icm.rollout.progress import Progress
from icm.rollout.rollout import Rollout


@dataclass
class Aids:
    steering: Steering | None = None
    visits: CellVisits | None = None
    refunds_time: bool = False
    heeds_frequent_prizes: bool = False
    breakthroughs: Breakthroughs | None = None
    demonstrations: Demonstrations | None = None

    def steering_at(self, step: int, new_starts: float, bonus_share: float) -> Steering | None:
        """The trace is shorter where what follows a step is mostly luck: in new levels, or past the next prize."""
        if not (steering := self.steering) or step < CONSTANTS.warm_up_steps:
            return None
        cut = max(CONSTANTS.shorter_trace * new_starts, CONSTANTS.shorter_trace_among_prizes * (1 - bonus_share))
        return steering._replace(gae_lambda=steering.gae_lambda - cut)

    def bonus_share(self, rollout: Rollout) -> float:
        """A large return has a fixed worth. Where many prizes make it up, the full bonus would drown each of them.

        A prize stands out from what most steps pay. A shaped reward has none, and needs the long trace.
        """
        if not self.heeds_frequent_prizes:
            return 1.0
        rewards = rollout.fields.rewards[..., 0]
        if (rewards == (usual := rewards.median())).float().mean() <= 0.5:
            return 1.0
        paid = float((rewards > usual.clamp(min=0)).float().mean())
        return 1 / max(CONSTANTS.steps_between_prizes * paid, 1)

    def more_bonus(self, rollout: Rollout, progress: Progress) -> Tensor | float:
        """Beside the model's, for each row. Each part fades.

        Where every step costs, the first thing that PPO learns is to end the episode. So the usual cost of a step is
        paid back at first, and looking around is free.
        """
        bonus: Tensor | float = 0.0
        if self.refunds_time:
            usual_cost = max(-float(rollout.fields.rewards[..., 0].median()), 0.0)
            bonus += usual_cost * _fade(progress.step / min(progress.total_steps, CONSTANTS.refund_steps))
        if self.breakthroughs:
            found = self.breakthroughs.find(rollout).view(-1, 1)
            progress.report({"exploration/breakthroughs": float(found.sum())})
            bonus += CONSTANTS.breakthrough_bonus * _fade(progress.share) * (1 - (progress.success_rate or 0)) * found
        return bonus


def _fade(share: float) -> float:
    """It stays near 1 for long. Even a tenth of a cost of time outweighs a reward that is seldom found."""
    return max(1 - share**4, 0.0)
