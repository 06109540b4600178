"""A batched simulator as `Envs`. Nothing is done for each copy at each step, unless masks or `info` call for it."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from icm.config.settings import EnvSettings
from icm.envs.batched.first_copy import FirstCopy
from icm.envs.batched.masks import Masks
from icm.envs.batched.simulators import Infos, Stepped
from icm.envs.carried_state import EpisodeStart, find_carried_state
from icm.envs.factories import env_name
from icm.envs.faults import ENV_FAILURES, env_error
from icm.envs.rewards import MAX_REWARD, read_reward
from icm.envs.spaces.batches import as_array, decode_actions, pack_observations
from icm.envs.spaces.observations import Packed
from icm.envs.stepping.copies import Envs
from icm.envs.stepping.endings import SuccessWatch
from icm.envs.stepping.episodes import TIMED_STEPS, Note
from icm.envs.stepping.routes import Ending
from icm.envs.stepping.tallies import Tally, end_reason
from icm.envs.wrapper_state import Statistics
from icm.errors import EnvError
from icm.system.seeding import stream_seed


class Batch(Envs):
    """It answers the calls of `Episodes` that need no replay. The caller closes `first`."""

    can_replay = False

    def __init__(self, first: FirstCopy, settings: EnvSettings, seeds: int) -> None:
        self._simulator, self._seeds = first.simulator, seeds
        count = self._simulator.num_envs
        self.settings, self.spaces = settings.model_copy(update={"num_envs": count}), first.spaces
        self.spends_steps_on_resets = self._simulator.spends_a_step_on_reset
        self._due: Sequence[int] = ()  # the copies that will spend the next step on a reset
        self._masks = first.masks
        self._successes = [SuccessWatch(settings) for _ in range(count)]
        self._tallies = [Tally(settings, warns=index == 0) for index in range(count)] if settings.info_keys else []
        self._returns, self._began = np.zeros(count), np.zeros(count, np.int64)
        self._steps = self._resets = 0
        self._durations: list[float] = []
        self._obs: Packed = {}
        self._allowed: Masks = []
        self._fresh_start: tuple[int, EpisodeStart] | None = None  # with its seed
        self._pack: Callable[[Any], Packed] = partial(pack_observations, self.spaces.observations, axes=(count,))
        self.gpu = self._simulator.gpu

    def leave_observations_on(self, device: Any) -> None:
        from icm.envs.batched.on_device import DevicePacker  # which imports torch

        self._pack = DevicePacker(self.spaces.observations, self._simulator.num_envs, device)

    def step(self, actions: np.ndarray) -> tuple[Packed, Any, Sequence[Note]]:
        self.restarted = self._due
        try:
            began = time.perf_counter()
            stepped = self._simulator.step(decode_actions(self.spaces.actions, actions))
            if len(self._durations) < TIMED_STEPS:
                self._durations.append(time.perf_counter() - began)
            rewards = self._checked(stepped.rewards)
            self._steps += 1
            self._returns += rewards
            for index, info in enumerate(stepped.step_infos):
                self._successes[index].note(info)
                if self._tallies:
                    self._tallies[index].add(rewards[index], info)
            endings = {index: self._end(index, stepped) for index in stepped.final_obs}
            self._observe(stepped.obs, stepped.obs_infos)
        except ENV_FAILURES as error:
            raise env_error(error, "in a step of its batch") from error
        for index in self.restarted if self.spends_steps_on_resets else endings:
            self._begin(index)
        if self.spends_steps_on_resets:
            self._due = list(endings)
        if self._allowed:
            return self._obs, rewards, [Note(index, own, endings.get(index)) for index, own in enumerate(self._allowed)]
        return (
            self._obs,
            rewards,
            [Note(index, None, endings.get(index)) for index in sorted({*self.restarted, *endings})],
        )

    def call(self, method: str, *args: Any) -> list[Any]:
        return getattr(self, method)(*args) or []

    def call_one(self, index: int, method: str, *args: Any) -> Any:
        return getattr(self, method)(*args)

    def close(self) -> None:
        """It owns nothing."""

    def start(self, seed: int | None = None) -> list[tuple[Packed, Note]]:
        """Of every copy: from the next seed in turn, or from the one given."""
        if seed is None:
            seed = stream_seed(self._seeds, "batch", self._resets)
            self._resets += 1
        else:  # a batch takes seed + i for copy i, so neighbouring seeds would share their episodes
            seed = stream_seed(seed, "batch")
        seed, count, self._due = seed % 2**30, self._simulator.num_envs, ()
        try:
            self._observe(*self._simulator.reset(seed))
        except ENV_FAILURES as error:
            raise env_error(error, f"in reset(seed={seed})") from error
        for index in range(count):
            self._begin(index)
        self._fresh_start = self._fresh_start or (seed, EpisodeStart(_row(self._obs, 0), {}))
        allowed = self._allowed or [None] * count
        return [(_row(self._obs, index), Note(index, allowed[index])) for index in range(count)]

    def state_dict(self) -> list[dict[str, Any]]:
        return [{"resets": self._resets + self._steps, "statistics": self.statistics()}]

    def restore(self, states: list[dict[str, Any]]) -> list[tuple[Packed, Note, bool]]:
        """Every copy begins a new episode, from a seed that the run has not used."""
        self._resets = states[0]["resets"]
        return [(obs, note, False) for obs, note in self.start()]

    def seconds_per_step(self) -> float:
        """Of one copy."""
        return float(np.median(self._durations)) / self._simulator.num_envs

    def position(self) -> list[tuple[None, int]]:
        """The length of each open episode, which has no seed of its own."""
        return [(None, length) for length in (self._steps - self._began).tolist()]

    def rewind(self, statistics: Statistics | None = None) -> None:
        self._resets = 0

    def statistics(self) -> Statistics:
        return []

    def carried_state(self) -> str | None:
        assert self._fresh_start
        seed, fresh = self._fresh_start
        return find_carried_state(fresh, lambda: EpisodeStart(_row(self._pack(self._simulator.reset(seed)[0]), 0), {}))

    def name(self) -> str:
        return env_name(self._simulator.env)

    def coordinates(self) -> None:
        """No visits are recorded."""

    def _checked(self, given: np.ndarray) -> np.ndarray:
        if given.size != len(self._returns):
            raise EnvError(f"The environment's rewards have shape {given.shape}, for {len(self._returns)} copies.")
        rewards = given.astype(np.float64).ravel()
        if not np.vdot(rewards, rewards) < MAX_REWARD:
            read_reward(np.abs(rewards).max())  # which says what is wrong, if anything is
        return rewards

    def _observe(self, obs: Any, infos: Infos) -> None:
        self._obs = self._pack(obs)
        self._allowed = self._masks(obs, infos, self._simulator.action_masks())

    def _begin(self, index: int) -> None:
        self._returns[index], self._began[index] = 0.0, self._steps
        self._successes[index].clear()
        if self._tallies:
            self._tallies[index].clear()

    def _end(self, index: int, stepped: Stepped) -> Ending:
        given, info = stepped.final_obs[index], stepped.step_infos[index] if stepped.step_infos else {}
        final_obs = _row(self._obs, index) if given is None else self.spaces.observations.pack(given)
        episode_return, length = float(self._returns[index]), self._steps - int(self._began[index])
        terminated, success = bool(stepped.terminated[index]), self._successes[index].result(info, episode_return)
        details = end_reason(info) | (self._tallies[index].details() if self._tallies else {})
        return Ending(final_obs, not terminated, episode_return, length, success, details, given is not None)


def _row(obs: Packed, index: int) -> Packed:
    return {name: as_array(part[index]).copy() for name, part in obs.items()}
