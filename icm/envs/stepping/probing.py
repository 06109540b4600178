"""Trying an environment with random actions, to time it and to find its faults."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np

from icm.config.settings import EnvSettings
from icm.envs.faults import ENV_FAILURES, env_error, seeded_reset
from icm.envs.rewards import read_reward
from icm.envs.spaces.masks import MaskReader
from icm.envs.spaces.spaces import Spaces, SpaceWatch
from icm.envs.spaces.trees import leaves, pick
from icm.envs.stepping.endings import SuccessWatch, read_flag
from icm.envs.wrapper_state import RunningWrappers
from icm.errors import IcmError

SEED_TRIAL_STEPS = 100
ENOUGH_STEPS, SECONDS = 2_000, 2.0  # to time the environment
ENDLESS_STEPS, PATIENT_SECONDS = 30_000, 15.0  # to see one episode end
FEWEST_STEPS_TO_JUDGE = 5_000
REPEATED_EPISODES = 5  # the first, played once more after all the others
LARGE_OFFSET, FEWEST_LEVELS = 1e4, 16  # a value so far from 0, whose whole range is so few steps of float32, is lost


@dataclass
class Probe:
    steps: int = 0
    seconds: float = 0.0  # spent inside the environment
    episodes: int = 0
    rewarded_steps: int = 0  # those that paid more than 0
    costly_steps: int = 0
    successes: int | None = None  # None where no episode defined success
    mask_source: str | None = None
    faults: dict[str, str] = field(default_factory=dict)  # one message for each kind
    failure: IcmError | None = None


class _Prober:
    def __init__(self, env: gym.Env, spaces: Spaces, settings: EnvSettings) -> None:
        self.env, self.spaces, self.found = env, spaces, Probe()
        self.declared = dict(leaves(env.observation_space))
        self.doubles: dict[str, list[np.ndarray]] = {}  # the lowest and highest values of each part in float64
        self._masks, self._success = MaskReader(env, spaces), SuccessWatch(settings)
        self.space_watch, self._running = SpaceWatch(env, spaces), RunningWrappers(env)
        self._running.load(self._running.statistics(), freeze=True)  # they are saved, so they spoil no repetition

    def episode(self, seed: int, max_steps: int, deadline: float) -> list[bytes]:
        """Random actions that follow from `seed`. Returns a trace of the first steps."""
        found, actions, rng, total = self.found, self.spaces.actions, np.random.default_rng(seed), 0.0
        obs, info = self._timed(seeded_reset, self.env, seed)
        self.space_watch.check_actions()
        self._success.clear()
        trace = [self._inspect(obs)]
        for step in range(max_steps):
            action = actions.decode(actions.random_row(rng, self._masks(obs, info)))
            obs, reward, terminated, truncated, info = self._timed(self.env.step, action)
            ended, reward = read_flag(terminated, "terminated") | read_flag(truncated, "truncated"), read_reward(reward)
            found.steps += 1
            found.rewarded_steps += reward > 0
            found.costly_steps += reward < 0
            total += reward
            self._success.note(info or {})
            seen = b"" if ended and obs is None else self._inspect(obs)
            if step < SEED_TRIAL_STEPS:
                trace.append(seen + repr(reward).encode())
            if ended:
                found.episodes += 1
                if (success := self._success.result(info or {}, total)) is not None:
                    found.successes = (found.successes or 0) + success
                break
            if time.perf_counter() > deadline:
                break
        found.mask_source = self._masks.source
        return trace

    def _timed(self, call: Any, *args: Any) -> Any:
        began = time.perf_counter()
        result = call(*args)
        self.found.seconds += time.perf_counter() - began
        return result

    def _inspect(self, obs: Any) -> bytes:
        packed = self.spaces.observations.pack(obs)
        for leaf in self.spaces.observations.leaves:
            space, values = self.declared[leaf.path], np.ravel(pick(obs, leaf.path))
            if not isinstance(space, gym.spaces.Box | gym.spaces.MultiBinary):
                continue  # packing has checked it
            low, high = (space.low.ravel(), space.high.ravel()) if isinstance(space, gym.spaces.Box) else (0, 1)
            if leaf.kind == "vector" and values.dtype == np.float64:
                lowest, highest = self.doubles.get(leaf.name, (values, values))
                self.doubles[leaf.name] = [np.minimum(lowest, values), np.maximum(highest, values)]
            rounded = values.astype(space.dtype) if np.dtype(space.dtype).kind == "f" else values
            if (outside := (rounded < low) | (rounded > high)).any():
                index = int(outside.argmax())
                self.found.faults.setdefault(
                    f"outside {leaf.name}",
                    f"Observation '{leaf.name}' is outside its space: index {index} holds {values[index]:.6g}. "
                    "Widen the space's bounds, or clip the values.",
                )
        return b"".join(part.tobytes() for part in packed.values())


def spaces_after_reset(env: gym.Env, settings: EnvSettings) -> Spaces:
    if settings.strict_spaces:
        with suppress(*ENV_FAILURES):  # the first episode meets it again, and explains it
            seeded_reset(env, 0)
    return Spaces.of(env, settings)


def first_steps(env: gym.Env, spaces: Spaces, settings: EnvSettings) -> list[bytes] | None:
    """Of a copy that is then closed. They show randomness that a constructor drew without a seed."""
    try:
        return _Prober(env, spaces, settings).episode(1, SEED_TRIAL_STEPS, time.perf_counter() + 1)
    except ENV_FAILURES:
        return None  # the trial proper meets it again, and explains it


def probe(env: gym.Env, twins_steps: list[bytes] | None, spaces: Spaces, settings: EnvSettings) -> Probe:
    prober = _Prober(env, spaces, settings)
    found = prober.found
    try:
        first, again = (prober.episode(1, SEED_TRIAL_STEPS, time.perf_counter() + 1) for _ in range(2))
        if _differ(first, twins_steps or first):
            found.faults["seed"] = (
                "The seed is ignored: the same seed and actions gave different steps, so runs cannot be repeated "
                "or resumed exactly. Call super().reset(seed=seed), and draw only from self.np_random."
            )
        elif _differ(first, again):
            found.faults["seed"] = (
                "The seed is ignored, or state is carried from one episode to the next: a second episode with the "
                "same seed and actions gave different steps, so runs cannot be resumed exactly. Let reset put "
                "everything back, and call super().reset(seed=seed)."
            )
        if not (found.episodes or _has_time_limit(env)):
            prober.episode(2, ENDLESS_STEPS, time.perf_counter() + PATIENT_SECONDS)
        deadline, seed = time.perf_counter() + SECONDS, 3
        traces = {1: first}
        while found.steps < ENOUGH_STEPS and time.perf_counter() < deadline:
            traces[seed] = prober.episode(seed, ENOUGH_STEPS, deadline)
            seed += 1
        if "seed" not in found.faults and _any_differs_now(_Prober(env, spaces, settings), traces):
            found.faults["carried"] = (
                f"State is carried between episodes: after {found.episodes:,} random ones, the same seed and actions "
                "give another episode. A curriculum does that. `evaluate` and `resume` start from a fresh copy, so "
                "take the level as an argument of the environment, or let reset put everything back."
            )
    except ENV_FAILURES as error:
        found.failure = env_error(error, f"at step {found.steps + 1} of the trial")
        try:
            prober.space_watch.explain()
        except IcmError as cause:
            found.failure = cause
        return found
    for name, (lowest, highest) in prober.doubles.items():
        spread, size = highest - lowest, np.abs(lowest)
        if (is_lost := (size > LARGE_OFFSET) & (spread > 0) & (spread < FEWEST_LEVELS * size * 2.0**-23)).any():
            index = int(is_lost.argmax())
            found.faults[f"rounded {name}"] = (
                f"Observation '{name}' is read as float32, which loses its changes: index {index} stays within "
                f"{spread[index]:.3g} of {lowest[index]:.9g}. Subtract that offset in the environment."
            )
    if not (found.episodes or _has_time_limit(env)) and found.steps >= FEWEST_STEPS_TO_JUDGE:
        found.faults["endless"] = (
            f"No episode ended in {found.steps:,} random steps, and there is no step limit. If episodes never "
            "end, no return is ever logged: set env.max_episode_steps."
        )
    return found


def _any_differs_now(prober: _Prober, traces: dict[int, list[bytes]]) -> bool:
    deadline = time.perf_counter() + 1
    for seed, trace in islice(traces.items(), REPEATED_EPISODES):
        if _differ(trace, prober.episode(seed, SEED_TRIAL_STEPS, deadline)):
            return True
    return False


def _differ(first: list[bytes], second: list[bytes]) -> bool:
    return any(ours != theirs for ours, theirs in zip(first, second, strict=False))


def _has_time_limit(env: gym.Env) -> bool:
    return isinstance(env, gym.Wrapper) and (isinstance(env, gym.wrappers.TimeLimit) or _has_time_limit(env.env))
