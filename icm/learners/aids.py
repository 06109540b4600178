"""What the default method adds to the curious policy's update. `classic` has none of it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from icm.config.constants import CONSTANTS
from icm.curiosity.episodic.gates import FirstVisit
from icm.exploration.breakthroughs import Breakthroughs
from icm.exploration.cells import Cells
from icm.exploration.visits import CellVisits
from icm.learners.demonstrations import Demonstrations
from icm.ppo.ppo import Steering
from icm.rollout.progress import Progress
from icm.rollout.rollout import Rollout
from icm.system.nested import as_arrays


@dataclass
class Aids:
    steering: Steering | None = None
    visits: CellVisits | None = None
    refunds_time: bool = False
    breakthroughs: Breakthroughs | None = None
    demonstrations: Demonstrations | None = None

    def more_bonus(self, rollout: Rollout, progress: Progress, deterministic_gap: float = 0.0) -> Tensor | float:
        """Beside the model's, for each row. Each part fades.

        Where every step costs, the first thing that PPO learns is to end the episode. So the usual cost of a step is
        paid back at first, and looking around is free.

        A sampling policy escapes a circle by chance, and hardly pays for it. A deterministic one never leaves. So
        coming back to the very same observation costs something, while the likeliest actions do worse than sampling.
        """
        bonus: Tensor | float = 0.0
        if self.refunds_time:
            usual_cost = max(-float(rollout.fields.rewards[..., 0].median()), 0.0)
            bonus += usual_cost * _fade(progress.step / min(progress.total_steps, CONSTANTS.refund_steps))
        if deterministic_gap and self.visits and self.visits.cells:
            repeats = _repeats(rollout, self.visits.cells)
            bonus -= CONSTANTS.circle_cost * min(3 * deterministic_gap, 1) * (repeats - repeats.mean())
        if self.breakthroughs:
            found = self.breakthroughs.find(rollout).view(-1, 1)
            progress.report({"exploration/breakthroughs": float(found.sum())})
            bonus += CONSTANTS.breakthrough_bonus * _fade(progress.share) * found
        return bonus


def _repeats(rollout: Rollout, cells: Cells) -> Tensor:
    """[rows, 1]: 1 for an unpaid step to an observation that its episode has had already, in this rollout."""
    is_first = rollout.is_first.numpy()
    sides = (cells.states(cells.columns(as_arrays(side))) for side in (rollout.obs, rollout.next_obs))
    before, after = (states.reshape(is_first.shape) for states in sides)
    is_new = torch.from_numpy(FirstVisit(is_first.shape[1])(before, after, is_first))
    return ((1 - is_new) * (rollout.fields.extrinsic[..., 0] <= 0)).view(-1, 1)


def _fade(share: float) -> float:
    """It stays near 1 for long. Even a tenth of a cost of time outweighs a reward that is seldom found."""
    return max(1 - share**4, 0.0)
