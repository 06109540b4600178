"""What a team has to say about a run: for its summary, and for the account of one that fell short."""

import dataclasses
from typing import Any

from icm.config.constants import CONSTANTS
from icm.experience.best import returns_and_successes
from icm.experience.twins import twins_of_paid_steps
from icm.learners.team import Team
from icm.rollout.updates import RECENT_EPISODES


def summary_of(team: Team) -> dict[str, Any]:
    verdict = team.judge.verdict
    return {
        "agent": verdict and verdict._asdict(),
        "wins": dict(team.judge.wins),
        "other_steps": dict(team.ledger.steps),
        "plan": team.replay and team.replay.plan and team.replay.plan._asdict(),
        "new_starts": team.explorer.new_starts,
        "success_and_return_disagree": team.disagreement.is_found,
        "constants": dataclasses.asdict(CONSTANTS),
    }


def findings_of(team: Team) -> dict[str, Any]:
    """What the logs do not hold."""
    ledger, verdict = team.ledger, team.judge.verdict
    found: dict[str, Any] = {
        "successes": ledger.successes,
        "timeouts": ledger.timeouts,
        "last_gain": team.gains.last_gain,
    }
    if ledger.successes:
        found["success_return"] = ledger.success_returns / ledger.successes
    if ledger.successes and not (verdict and verdict.success_rate == 1):
        found["twins"] = (twins := twins_of_paid_steps(team.experience)) and twins._asdict()
    if team.permits.walks and (archive := team.explorer.archive):
        found["longest_routes"] = archive.longest_routes()
    return found


def sampled_success(team: Team, source: str) -> float:
    """In the last training episodes of that policy."""
    for player in (team.curious, *team.followers):
        if player.name == source and len(player.scores):
            _, successes = returns_and_successes(team.best.objective, player.scores.table()[-RECENT_EPISODES:, 1:])
            return float(successes.mean())
    return 0.0
