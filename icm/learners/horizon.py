"""When a run with no budget ends: once it has gone on for long enough since it last got anywhere."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from icm.config.constants import CONSTANTS
from icm.learners.team import Team

MORE_CELLS = 1.25  # times as many, which counts as a discovery
RARE_REWARDS, ROWS_READ = 0.05, 2000


@dataclass
class Horizon:
    cells: int = 0  # that had been found at the last discovery
    last_discovery: int = 0
    reason: str = ""  # why the run ends at the step that was last planned

    def last_step(self, team: Team, step: int, planned: int) -> int:
        """It moves out with each gain. It never comes so near that the schedules and the last match have no room."""
        own, verdict, gains = CONSTANTS, team.judge.verdict, team.gains
        cells = team.explorer.discoveries
        if cells > MORE_CELLS * self.cells and _rewards_are_rare(team):
            self.cells, self.last_discovery = cells, step
        rate = verdict.success_rate if verdict and verdict.episodes >= own.rounds_to_tie else None
        has_gained = gains.random_score is not None and gains.policy_mark > gains.random_score
        if rate is not None and rate >= own.solved:
            wanted = 2 * gains.last_gain + own.patience
            self.reason = f"the agent succeeds, and has gained nothing since step {gains.last_gain:,}"
        else:
            last = max(gains.last_gain, self.last_discovery)
            is_searching = team.judge.knows_success or not has_gained
            wanted = max(own.longest_search, 3 * last) if is_searching else 2 * last + 2 * own.patience
            self.reason = f"the agent has gained nothing, and nothing new was found, since step {last:,}"
        return max(wanted, min(planned, int(own.last_stretch * step)))

    def state_dict(self) -> dict[str, Any]:
        return asdict(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def _rewards_are_rare(team: Team) -> bool:
    """Where every step is scored, new places are no sign of a better reward to come."""
    steps = team.experience.steps
    rewards = steps.take("reward", team.experience.draw_steps(ROWS_READ, np.random.default_rng(0)))
    return not len(rewards) or (rewards != np.median(rewards)).mean() < RARE_REWARDS
