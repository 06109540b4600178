"""When a run with no budget ends: once it has gone on for long enough since it last got anywhere."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from icm.config.constants import CONSTANTS
from icm.learners.players import Estimate
from icm.learners.team import Team

MORE_CELLS = 1.25  # times as many, which counts as a discovery
RARE_REWARDS, ROWS_READ = 0.05, 2000
RISE_MARGIN = 4.0  # standard errors. It is tested after every update, so a smaller one would be met by luck


@dataclass
class Horizon:
    cells: int = 0  # that had been found at the last discovery
    last_discovery: int = 0
    mark: Sequence[Any] = ()  # the best policy's `Estimate` at the last rise
    last_rise: int = 0
    reason: str = ""  # why the run ends at the step that was last planned

    def last_step(self, team: Team, step: int, planned: int) -> int:
        """It moves out with each gain. It never comes so near that the schedules and the last match have no room."""
        own, verdict, gains = CONSTANTS, team.judge.verdict, team.gains
        cells = team.explorer.discoveries
        if cells > MORE_CELLS * self.cells and _rewards_are_rare(team):
            self.cells, self.last_discovery = cells, step
        self._look_for_a_rise(team, step)
        rate = verdict.success_rate if verdict and verdict.episodes >= own.rounds_to_tie else None
        has_gained = gains.random_score is not None and gains.policy_mark > gains.random_score
        if rate is not None and rate >= own.solved:
            wanted = 2 * gains.last_gain + own.patience
            self.reason = f"the agent succeeds, and has not improved since step {gains.last_gain:,}"
        else:
            last = max(gains.last_gain, self.last_rise, self.last_discovery)
            is_searching = team.judge.knows_success or not has_gained
            wanted = max(own.longest_search, 3 * last) if is_searching else 2 * last + 2 * own.patience
            self.reason = f"since step {last:,}, the agent has not improved and nothing new was found"
        return max(wanted, min(planned, int(own.last_stretch * step)))

    def _look_for_a_rise(self, team: Team, step: int) -> None:
        """A gain is measured against the best episode, and one windfall would hide them all. A rise is not."""
        estimates = filter(None, (player.estimate(step) for player in (team.curious, *team.followers)))
        best = max(estimates, key=lambda one: one.assured(RISE_MARGIN), default=None)
        if best is None or best.episodes < CONSTANTS.rounds_to_tie or team.gains.random_score is None:
            return
        mark = Estimate(*self.mark or best)
        least = CONSTANTS.least_gain * abs(mark.mean - team.gains.random_score)
        if best.lead_over(mark, RISE_MARGIN) > least:
            mark, self.last_rise = best, step
        self.mark = list(mark)

    def state_dict(self) -> dict[str, Any]:
        return asdict(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def _rewards_are_rare(team: Team) -> bool:
    """Where every step is scored, new places are no sign of a better reward to come."""
    steps = team.experience.steps
    rewards = steps.take("reward", team.experience.draw_steps(ROWS_READ, np.random.default_rng(0)))
    return not len(rewards) or (rewards != np.median(rewards)).mean() < RARE_REWARDS
