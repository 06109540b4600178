"""An episode as something to repeat, and as it went."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icm.envs.spaces.observations import Packed
from icm.envs.stepping.tallies import Details


class Ending(NamedTuple):
    final_obs: Packed
    truncated: bool
    episode_return: float
    length: int
    success: bool | None
    details: Details
    shown: bool = True  # False if the last step gave no observation, and `final_obs` is the one before
    seed: int | None = None  # of its reset, if it had one of its own
    practised: bool = False  # it was chosen, and so says nothing of how good the policy is

    @property
    def reason(self) -> str:
        return str(self.details.get("end_reason", "truncated" if self.truncated else "terminated"))


class Route(NamedTuple):
    """The seed also decides the entry of `env.starts`, so a route keeps that too."""

    seed: int
    actions: np.ndarray  # [steps, action size]


class Trace(NamedTuple):
    """Consecutive steps of one episode. `obs` and `allowed` have one row more than there are steps."""

    seed: int | None
    earlier_steps: int  # of the episode, before these
    actions: np.ndarray
    obs: Packed
    allowed: np.ndarray | None  # None without masks
    rewards: np.ndarray
    ending: Ending | None  # None if the episode went on
    replayed: bool = False  # whether the steps followed a route, or practised its level


class Recording:
    """A trace, as it grows."""

    def __init__(self, seed: int | None, earlier_steps: int, obs: Packed, allowed: np.ndarray | None) -> None:
        self._seed, self._earlier_steps = seed, earlier_steps
        self._obs, self._masks = [obs], [allowed]
        self._actions: list[np.ndarray] = []
        self._rewards: list[float] = []

    def add(self, action: np.ndarray, reward: float, obs: Packed, allowed: np.ndarray | None) -> None:
        self._actions.append(action)
        self._rewards.append(reward)
        self._obs.append(obs)
        self._masks.append(allowed)

    def trace(self, ending: Ending | None, replayed: bool = False) -> Trace:
        obs = {name: np.array([step[name] for step in self._obs]) for name in self._obs[0]}
        actions, rewards = np.array(self._actions, np.float32), np.array(self._rewards)
        return Trace(
            self._seed, self._earlier_steps, actions, obs, stacked_masks(self._masks), rewards, ending, replayed
        )


def stacked_masks(masks: Sequence[np.ndarray | None]) -> np.ndarray | None:
    """None if there are none. A row that had no mask allowed everything."""
    given = next((mask for mask in masks if mask is not None), None)
    return None if given is None else np.array([np.ones_like(given) if mask is None else mask for mask in masks])
