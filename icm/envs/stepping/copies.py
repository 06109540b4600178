"""The seam for environments: a batch of actions in, and arrays out. `Copies` steps Python environments in turn."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import Any

import gymnasium as gym
import numpy as np

from icm.config.settings import EnvSettings
from icm.envs.faults import close_env
from icm.envs.making import EnvFactory, make_env
from icm.envs.spaces.observations import Packed
from icm.envs.spaces.readings import Readings
from icm.envs.spaces.spaces import Spaces
from icm.envs.stepping.episodes import Episodes, Note
from icm.envs.stepping.sharing import CannotShare, OneWorld, SharingTrial, may_share
from icm.errors import IcmError, InputError

SAME_ENV_TWICE = "The factory returned the same environment twice. Build a new one in each call."
Stepped = tuple[Packed, Any, Sequence[Note]]


def joined(groups: Sequence[Stepped]) -> Stepped:
    obs, rewards, notes = zip(*groups, strict=True)
    parts = {name: np.concatenate([group[name] for group in obs]) for name in obs[0]}
    return parts, [*chain(*rewards)], [*chain(*notes)]


class Envs(ABC):
    """Environments that reset themselves."""

    settings: EnvSettings
    spaces: Spaces
    rows: int | slice = slice(None)  # how `step` is indexed along the env axis: a lone copy drops that axis
    spare: gym.Env | None = None  # one more, in this process, for evaluation
    probe_steps = 0  # taken while opening
    can_replay = True  # whether a copy can be reset and stepped by itself
    spends_steps_on_resets = False
    restarted: Sequence[int] = ()  # the copies that did so in the step that was last answered
    halves: Sequence[slice] = ()  # of the copies, if one half can step while the caller works for the other
    gpu: str | None = None  # the device that the simulator says it lives on

    def leave_observations_on(self, device: Any) -> None:
        """From now on `step` gives tensors there. Only for a batched simulator."""
        raise NotImplementedError

    def read_also(self, readings: Readings) -> None:
        """In place of any so far. Only where it `can_replay`."""
        raise NotImplementedError

    def send(self, half: int, actions: np.ndarray) -> None:
        """Begins a step of that half, and does not wait."""
        raise NotImplementedError

    def receive(self, half: int) -> Stepped:
        raise NotImplementedError

    @abstractmethod
    def step(self, actions: np.ndarray) -> Stepped:
        """Observations and rewards, and notes of what only some steps bring: masks, and endings.

        Arrays of flags and final observations would cost more to fill than a small environment's step.
        """

    @abstractmethod
    def call(self, method: str, *args: Any) -> list[Any]:
        """Call a method of each environment's `Episodes`."""

    @abstractmethod
    def call_one(self, index: int, method: str, *args: Any) -> Any: ...

    @abstractmethod
    def close(self) -> None: ...


class Copies(Envs):
    """The copies with these indices, in this process. It takes over `first`, if one has been built already."""

    def __init__(
        self,
        indices: range,
        settings: EnvSettings,
        seeds: int,
        factory: EnvFactory | None,
        first: gym.Env | None = None,
    ) -> None:
        self._indices, self.settings, self._seeds = indices, settings, seeds
        with ExitStack() as self._closing:
            env = make_env(settings, factory) if first is None else first
            self._closing.callback(close_env, env)
            self._episodes = [Episodes(env, settings, seeds, indices[0])]
            self.spaces = self._episodes[0].spaces
            for index in indices[1:]:
                env = self._another(partial(make_env, settings, factory), SAME_ENV_TWICE)
                self._episodes.append(Episodes(env, settings, seeds, index, self._episodes[0]))
            if len(indices) > 1:
                self.probe_steps = self._require_apart(self._episodes[1])
            self._closing = self._closing.pop_all()
        self._make_room()

    def read_also(self, readings: Readings) -> None:
        self.spaces = self.spaces.reading(readings)
        self.call("read_as", self.spaces)
        self._make_room()

    def _make_room(self) -> None:
        parts = self.spaces.observations.parts
        self._obs = {name: np.zeros((len(self._indices), *shape), dtype) for name, (shape, dtype) in parts.items()}

    def add_spare(self, build: EnvFactory) -> None:
        self.spare = self._another(build, f"Evaluation needs an environment of its own. {SAME_ENV_TWICE}")
        self._require_apart(Episodes(self.spare, self.settings, self._seeds, len(self._indices), self._episodes[0]))

    def _another(self, build: EnvFactory, if_same: str) -> gym.Env:
        """One more environment in this process, which is closed with the others."""
        try:
            env = build()
        except IcmError as error:
            raise CannotShare(f"a second copy cannot be built beside the first ({error})", error.frames) from error
        if any(env.unwrapped is episodes.env.unwrapped for episodes in self._episodes):
            raise InputError(if_same)
        self._closing.callback(close_env, env)
        return env

    def _require_apart(self, other: Episodes) -> int:
        """Returns the steps that it took to be sure."""
        first = self._episodes[0]
        if not may_share(first.env, other.env):
            return 0
        if self.settings.cost == "hardware":
            raise CannotShare("they may share their state, and env.cost=hardware forbids the steps that would tell")
        trial = SharingTrial(first.call, other.call, self.spaces.actions)
        if trial.mixes():
            raise OneWorld
        return trial.steps

    def step(self, actions: np.ndarray) -> Stepped:
        parts, rewards, notes = self._obs, [], list[Note]()
        for index, (episodes, action) in enumerate(zip(self._episodes, actions, strict=False)):
            obs, reward, own_notes = episodes.step(action)
            for name in obs:
                parts[name][index] = obs[name]
            rewards.append(reward)
            notes += own_notes
        return parts, rewards, notes

    def call(self, method: str, *args: Any) -> list[Any]:
        return [episodes.call(method, *args) for episodes in self._episodes]

    def call_one(self, index: int, method: str, *args: Any) -> Any:
        return self._episodes[index - self._indices[0]].call(method, *args)

    def close(self) -> None:
        self._closing.close()


class OneCopy(Copies):
    """The default. Its `step` is its environment's own, which saves a call and a copy at every step."""

    rows = 0

    def __init__(self, settings: EnvSettings, seeds: int, factory: EnvFactory | None, first: gym.Env) -> None:
        super().__init__(range(1), settings, seeds, factory, first)
        self.step = self._episodes[0].step  # type: ignore[method-assign, assignment]
