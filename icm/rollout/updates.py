"""What one update of training reports."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from icm.envs.stepping.routes import Ending

RECENT_EPISODES = 100
# What an updater reports for each minibatch, in this order.
PPO_FIGURES = (
    *("ppo/policy_loss", "ppo/value_loss", "ppo/entropy"),
    *("ppo/approx_kl", "ppo/clip_fraction", "ppo/grad_norm"),
)


class Episode(NamedTuple):
    """A row of episodes.csv."""

    step: int
    env: int
    episode_return: float
    intrinsic_return: float
    length: int
    success: bool | None

    @classmethod
    def of(cls, ending: Ending, step: int, env: int, intrinsic_return: float = 0.0) -> "Episode":
        return cls(step, env, ending.episode_return, intrinsic_return, ending.length, ending.success)


@dataclass(frozen=True)
class Update:
    step: int  # environment steps so far
    total_steps: int
    metrics: dict[str, float]  # by TensorBoard tag
    episodes: list[Episode]  # those that ended in this update's rollout
    mean_return: float | None  # of the last 100 episodes; None until one has ended
    details: list[dict[str, float | str]] = field(default_factory=list)  # the further columns of each episode
    success_rate: float | None = None  # of the last 100 episodes; None where the task defines no success


def episode_figures(episodes: list[Episode]) -> dict[str, float]:
    """Means over the episodes, for those figures that any of them has."""
    columns: dict[str, list[float]] = {
        "episode/return": [episode.episode_return for episode in episodes],
        "episode/length": [episode.length for episode in episodes],
        "episode/intrinsic_return": [episode.intrinsic_return for episode in episodes],
        "episode/success_rate": [episode.success for episode in episodes if episode.success is not None],
    }
    return {tag: fmean(values) for tag, values in columns.items() if values}
