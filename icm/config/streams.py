"""Named reward streams. Each has its own value, discount and returns, and their advantages are added."""

from typing import NamedTuple


class Stream(NamedTuple):
    name: str
    gamma: float
    across_episodes: bool = False
