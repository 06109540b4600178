"""A memory that need not be learned: what the agent has already tried from this very observation, in this episode.

A deterministic policy that meets an observation again would do as it did before, and circle until time runs out.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import Space, spaces
from gymnasium.utils import RecordConstructorArgs

from icm.envs.spaces.trees import leaves, pick
from icm.envs.spaces.tries import TRIES, flags_of

FOOTPRINTS, NESTED = "icm_footprints", "obs"  # parts of the observation; the second holds one that was no Dict
MOST_ACTIONS = 64
MOST_REMEMBERED = 100_000  # observations, should an episode never end


class Trail:
    """Makes the flags: how often each action was tried here, and then the previous action."""

    def __init__(self, seen: Space, actions: Space) -> None:
        if not isinstance(actions, spaces.Discrete):
            raise ValueError(f"footprints need a Discrete action space, not {actions}")
        self._first, self._count = int(actions.start), int(actions.n)
        self.nests = not isinstance(seen, spaces.Dict)
        parts = seen.spaces if isinstance(seen, spaces.Dict) else {NESTED: seen}
        self.space = spaces.Dict([*parts.items(), (FOOTPRINTS, spaces.MultiBinary((len(TRIES) + 1) * self._count))])
        self._paths = [path for path, leaf in leaves(seen) if leaf.shape is not None]
        self._tried: dict[int, list[int]] = {}
        self._here: list[int] = []

    def marked(self, obs: Any, action: Any = None) -> Any:
        """`action` led to `obs`. Without one, an episode begins."""
        with suppress(LookupError, TypeError):
            return self._with(obs, self._flags((pick(obs, path) for path in self._paths), action))
        return obs  # the usual check names what is wrong with it

    def marked_episode(self, observations: Any, actions: np.ndarray) -> dict[str, Any]:
        """Each leaf has a first axis of time."""
        steps = zip(*(pick(observations, path) for path in self._paths), strict=True)
        return self._with(observations, np.array(list(map(self._flags, steps, [None, *actions]))))

    def _with(self, obs: Any, flags: np.ndarray) -> dict[str, Any]:
        return {**({NESTED: obs} if self.nests else obs), FOOTPRINTS: flags}

    def _flags(self, values: Iterable[Any], action: Any) -> np.ndarray:
        previous = None if action is None else int(action) - self._first
        if previous is None or len(self._tried) >= MOST_REMEMBERED:
            self._tried.clear()
        else:
            self._here[previous] += 1
        key = hash(tuple(np.asarray(value).tobytes() for value in values))
        self._here = here = self._tried.setdefault(key, [0] * self._count)
        return flags_of(tuple(here), previous).astype(np.int8)


class Footprints(gym.Wrapper, RecordConstructorArgs):
    def __init__(self, env: gym.Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self.trail = Trail(env.observation_space, env.action_space)
        self.observation_space = self.trail.space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        obs, info = self.env.reset(seed=seed, options=options)
        return self.trail.marked(obs), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        obs, *rest = self.env.step(action)
        return None if obs is None else self.trail.marked(obs, action), *rest  # type: ignore[return-value]


def has_footprints(space: Space) -> bool:
    return isinstance(space, spaces.Dict) and FOOTPRINTS in space.spaces


def without_footprints(space: Space) -> Space:
    if not (isinstance(space, spaces.Dict) and has_footprints(space)):
        return space
    parts = {key: part for key, part in space.items() if key != FOOTPRINTS}
    return parts[NESTED] if list(parts) == [NESTED] else spaces.Dict(list(parts.items()))


def with_footprints(env: gym.Env) -> gym.Env:
    """Only a few discrete actions can be ticked off one by one."""
    actions = env.action_space
    fits = isinstance(actions, spaces.Discrete) and actions.n <= MOST_ACTIONS
    return Footprints(env) if fits and not has_footprints(env.observation_space) else env
