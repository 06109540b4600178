"""Named reward streams. Each has its own value, discount and returns, and their advantages are added."""

from typing import NamedTuple

from icm.config import Settings


class Stream(NamedTuple):
    name: str
    gamma: float
    across_episodes: bool = False


def reward_streams(settings: Settings) -> list[Stream]:
    """The environment's reward is the first. The bonus is added to the last."""
    curiosity, gamma = settings.curiosity, settings.rollout.gamma
    streams = [Stream("reward", gamma)]
    if curiosity.kind != "none" and curiosity.value_head:
        streams.append(
            Stream("bonus", gamma if curiosity.gamma is None else curiosity.gamma, curiosity.across_episodes)
        )
    return streams
