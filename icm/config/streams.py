"""Named reward streams. Each has its own value, discount and returns, and their advantages are added."""

from typing import NamedTuple

from icm.config import Settings


class Stream(NamedTuple):
    name: str
    gamma: float
    across_episodes: bool = False


def reward_streams(settings: Settings) -> list[Stream]:
    """The environment's reward comes first, a stream for each component. The bonus is added to the last stream."""
    curiosity, gamma, env = settings.curiosity, settings.rollout.gamma, settings.env
    gammas = env.reward_gammas or [None] * len(env.reward_weights)
    components = zip(env.component_names, gammas, strict=True)
    streams = [Stream(f"reward_{name}", gamma if own is None else own) for name, own in components]
    streams = streams or [Stream("reward", gamma)]
    if curiosity.kind != "none" and curiosity.value_head:
        streams.append(
            Stream("bonus", gamma if curiosity.gamma is None else curiosity.gamma, curiosity.across_episodes)
        )
    return streams
