"""What a step costs, and which kinds of step a run may therefore take."""

from typing import NamedTuple

from icm.config import Settings
from icm.config.constants import CONSTANTS


class Permits(NamedTuple):
    walks: bool = False
    backward_starts: bool = False
    trials: bool = False


def cost_of(seconds: float, settings: Settings) -> str:
    """What `env.cost: auto` comes to. Naming a replay says that it is safe, however slow."""
    replays_are_named = True in (settings.exploration.returning, settings.exploration.backward_starts)
    if seconds >= CONSTANTS.hardware_seconds and not replays_are_named:
        return "hardware"
    return "dear" if seconds >= CONSTANTS.dear_seconds else "cheap"


def permits(settings: Settings, can_replay: bool) -> Permits:
    own, cost = settings.exploration, settings.env.cost
    if cost in ("auto", "hardware"):
        return Permits()
    # A memory would have to be run along the route first.
    backward_starts = can_replay and settings.is_on(own.backward_starts) and not settings.policy.is_recurrent
    return Permits(can_replay and settings.is_on(own.returning), backward_starts, True)
