"""The owner of one environment's episodes: their seeds, their endings, and the log that replays them."""

import hashlib
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from icm.config.settings import EnvSettings
from icm.envs.carried_state import EpisodeStart, find_carried_state, start_of
from icm.envs.coordinates import Coordinates, find_coordinates
from icm.envs.factories import env_name
from icm.envs.faults import ENV_FAILURES, env_error
from icm.envs.goals import goal_outcomes
from icm.envs.own_reward import OwnReward
from icm.envs.rewards import COMPONENTS, read_reward
from icm.envs.spaces.masks import MaskReader
from icm.envs.spaces.observations import FrameStack, Packed
from icm.envs.spaces.reader import Reader
from icm.envs.spaces.spaces import Spaces, SpaceWatch
from icm.envs.starts import check_starts, draw_start, reset_at
from icm.envs.step_limit import limit_setting
from icm.envs.stepping.endings import SuccessWatch, read_flag
from icm.envs.stepping.routes import Ending, Recording, Route, Trace
from icm.envs.stepping.tallies import Tally, end_reason
from icm.envs.wrapper_state import CarriedStateWatch, RunningWrappers, Statistics
from icm.errors import EnvError
from icm.system.seeding import episode_seed

MAX_REPLAY_STEPS = 200_000  # an endless episode must not grow its log, or the wait at a resume, for ever
MAX_REPLAY_BYTES = 8_000_000
TIMED_STEPS = 100


class Note(NamedTuple):
    """What only some steps bring. `allowed` belongs to the observation that comes with it."""

    env: int
    allowed: np.ndarray | None
    ending: Ending | None = None


def without_replay(state: dict[str, Any]) -> dict[str, Any]:
    """A saved state from which `restore` begins a fresh episode."""
    return state | {"actions": [], "fingerprint": ""}


class Episodes:
    """Steps through episode after episode, so that no step is ever spent on a reset.

    Every episode starts from a seed of its own. That seed and the actions since are then all that a
    checkpoint needs; pickling would silently lose the state of simulators such as MuJoCo and ALE.

    Spaces are read after the first reset, where some environments set them. Later copies are `like` the first.
    """

    def __init__(
        self, env: gym.Env, settings: EnvSettings, seeds: int, index: int, like: "Episodes | None" = None
    ) -> None:
        self.env, self.index = env, index
        self._settings, self._seeds = settings, seeds
        self._number = -1
        self._running = RunningWrappers(env)
        self._first_statistics = self._statistics = self._running.statistics()  # as they were before the last reset
        self._first_reset: tuple[Any, dict[str, Any]] | None = None
        if like is None:
            if index == 0:
                check_starts(env, settings.starts)
            if settings.strict_spaces:
                self._first_reset = self._reset(self._seed_of(0))
        spaces = like.spaces if like else Spaces.of(env, settings)
        self.read_as(spaces)
        self._decode, pack = spaces.actions.decode, spaces.observations.pack
        self._masks, self._success = MaskReader(env, spaces), SuccessWatch(settings)
        self._space_watch = SpaceWatch(env, spaces)
        self._carried = CarriedStateWatch(env if index == 0 else env.unwrapped)
        self._coordinates: Coordinates | None = like.coordinates() if like else find_coordinates(env, settings)
        self._locate = self._coordinates and self._coordinates.reader(env)
        self._positions: list[Any] = []  # before each step since `take_positions`, and now
        self._tally = Tally(settings, warns=index == 0) if settings.reward_weights or settings.info_keys else None
        self._actions = bytearray()
        self._replayable_steps = min(MAX_REPLAY_STEPS, MAX_REPLAY_BYTES // (4 * spaces.actions.size))
        self._durations: list[float] = []
        self._seed = 0  # of the open episode
        self._resets_itself = True
        self._return, self._length = 0.0, 0
        self._obs: Packed = {}
        self._allowed: np.ndarray | None = None
        self._own_reward = env if isinstance(env, OwnReward) else None
        self._fresh_start: EpisodeStart | None = None
        if self._first_reset and index == 0:
            with suppress(*ENV_FAILURES):  # the first episode meets it again, and explains it
                self._fresh_start = start_of(env, pack(self._first_reset[0]))

    def read_as(self, spaces: Spaces) -> None:
        """They may differ in their readings. An episode must start next."""
        self.spaces, layout = spaces, spaces.observations
        self._reader = Reader(layout.readings, spaces.actions.size) if layout.readings else None
        self._stack = stack = self._reader or FrameStack(layout.frames)
        pack = layout.pack
        self._observe = (lambda obs: stack.push(pack(obs))) if self._reader or layout.frames > 1 else pack

    def call(self, method: str, *args: Any) -> Any:
        return getattr(self, method)(*args)

    def leave_starts_to_caller(self, leave: bool) -> None:
        """Then no reset follows an ending, and the caller answers with `start` or `follow`."""
        self._resets_itself = not leave

    def start(self, seed: int | None = None) -> tuple[Packed, Note]:
        """Begin an episode from the environment's own start: the next in turn, or that of the seed."""
        if seed is None:
            self._number += 1
            seed = self._seed_of(self._number)
        self._begin(seed)
        return self.hand_over()

    def follow(self, route: Route) -> Trace:
        """Begin an episode, and take the route's actions while it lasts. A masked one gives way to a random one."""
        self._begin(route.seed)
        return self.walk(route.actions, replaying=True)

    def walk(self, actions: np.ndarray, replaying: bool = False) -> Trace:
        """Go on in the open episode. Outside of a replay, an action that has changed nothing is not repeated."""
        layout = self.spaces.actions
        rng = cache(lambda: np.random.default_rng([self._seed, self._length]))
        changes = np.append(True, (actions[1:] != actions[:-1]).any(1)).tolist()
        recording = Recording(self._seed, self._length, self._obs, self._allowed)
        ending, idle = None, False
        for wanted, change in zip(actions, changes, strict=False):
            if change or replaying:
                action = wanted
            elif idle:
                action = layout.random_row(rng(), self._allowed)
            if self._allowed is not None and not layout.permits(self._allowed, action):
                action = layout.random_row(rng(), self._allowed)
            before = self._obs
            obs, reward, notes = self.step(action)
            recording.add(action, reward, obs, notes[0].allowed if notes else None)
            if notes and (ending := notes[0].ending):
                break
            idle = not replaying and all(obs[name].tobytes() == before[name].tobytes() for name in obs)
        return recording.trace(ending, replaying)

    def forget_positions(self, steps: int) -> None:
        """Of the last steps, which were not part of a rollout."""
        del self._positions[max(len(self._positions) - 1 - steps, 0) : -1]

    def goal_outcomes(self, achieved: np.ndarray, desired: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return goal_outcomes(self.env, achieved, desired)

    def limit_setting(self, limit: int) -> str | None:
        return limit_setting(self.env, limit, self._settings)

    def seconds_per_step(self) -> float:
        return float(np.median(self._durations))

    def _timed_step(self, action: Any) -> Any:
        began = time.perf_counter()
        result = self.env.step(action)
        self._durations.append(time.perf_counter() - began)
        return result

    def hand_over(self) -> tuple[Packed, Note]:
        return self._obs, Note(self.index, self._allowed)

    def _begin(self, seed: int) -> None:
        self._seed = seed
        self._actions.clear()
        self._stack.clear()
        self._success.clear()
        if self._tally:
            self._tally.clear()
        self._return, self._length = 0.0, 0
        obs, info = self._first_reset or self._reset(seed)
        self._first_reset = None
        self._carried.note_start()
        try:
            self._space_watch.check_actions()
            self._obs, self._allowed = self._observe(obs), self._masks(obs, info)
            if self._locate:
                self._positions[-1:] = [self._locate(obs, info)]
        except ENV_FAILURES as error:
            self._space_watch.explain()
            raise env_error(error, f"in reset(seed={seed})") from error

    def step(self, action: np.ndarray) -> tuple[Packed, Any, Sequence[Note]]:
        """After an ending, the observation is the next episode's first, and the note holds the final one.

        A vector reward comes as its components.
        """
        self._length += 1
        if self._length <= self._replayable_steps:
            self._actions += action.tobytes()
        try:
            step = self._timed_step if len(self._durations) < TIMED_STEPS else self.env.step
            obs, reward, terminated, truncated, info = step(self._decode(action))
            ended = False
            if terminated is not False or truncated is not False:
                terminated = read_flag(terminated, "terminated")
                ended = read_flag(truncated, "truncated") or terminated
            shown = obs is not None or not ended  # no value is ever needed of the last observation of all
            if self._reader:
                self._reader.note(action)
            if shown:
                self._obs = self._observe(obs)
            reward = read_reward(reward)
            if self._own_reward:
                reward = self._count_own_reward(reward, self._own_reward)
            else:
                self._return += reward
            if self._tally:
                reward = info[COMPONENTS] if self._settings.reward_weights else reward
                self._tally.add(reward, info or {})
            if self._locate:
                self._positions.append(self._locate(obs, info) if shown else None)
            if info:
                self._success.note(info)
            if not ended:
                masked = self._masks.beyond_info or (info and "action_mask" in info)
                self._allowed = self._masks(obs, info) if masked else None
                return self._obs, reward, () if self._allowed is None else (Note(self.index, self._allowed),)
            self._space_watch.check_actions()
            success = self._success.result(info or {}, self._return)
            details = end_reason(info or {}) | (self._tally.details() if self._tally else {})
        except ENV_FAILURES as error:
            self._space_watch.explain()
            raise env_error(error, f"in step {self._length} of its episode") from error
        ending = Ending(self._obs, not terminated, self._return, self._length, success, details, shown, self._seed)
        self._carried.note_end()
        if not self._resets_itself:
            return self._obs, reward, (Note(self.index, None, ending),)
        obs, note = self.start()
        return obs, reward, (Note(self.index, note.allowed, ending),)

    def _count_own_reward(self, own: float, wrapper: OwnReward) -> float:
        """Returns the reward to learn from. Unless the scale is left to us, NormalizeReward's is the user's choice."""
        self._return += own
        scales_itself = self._settings.normalize_reward == "auto"
        return wrapper.shaped if scales_itself else wrapper.normalized

    def carried_state(self) -> str | None:
        """The evidence of any. It ends the open episode, so it is for when training is over."""

        def start_again() -> EpisodeStart:
            self._running.load(self._first_statistics)
            return start_of(self.env, self.spaces.observations.pack(self._reset(self._seed_of(0))[0]))

        return self._carried.evidence() or (self._fresh_start and find_carried_state(self._fresh_start, start_again))

    def rewind(self, statistics: Statistics | None = None) -> None:
        """Make the next episode the first again, with the wrappers' statistics as they were then or as given."""
        self._number, self._first_reset = -1, None
        self._running.load(statistics or self._first_statistics)

    def statistics(self) -> Statistics:
        return self._running.statistics()

    def name(self) -> str:
        return env_name(self.env)

    def position(self) -> tuple[int, int]:
        """It changes with each step and each reset."""
        return self._seed, self._length

    def coordinates(self) -> Coordinates | None:
        return self._coordinates

    def take_positions(self, steps: int) -> np.ndarray:
        """[steps, 2]: where each of the last steps was taken from."""
        taken, self._positions = self._positions[-steps - 1 : -1], self._positions[-1:]
        return np.array(taken, np.float64)

    def state_dict(self) -> dict[str, Any]:
        too_long = self._length > self._replayable_steps  # and the first part of a log leads nowhere
        actions = np.frombuffer(b"" if too_long else bytes(self._actions), np.float32)
        state = {
            "episode": self._number,
            "actions": actions.reshape(-1, self.spaces.actions.size),
            "too_long": too_long,
            "fingerprint": self._fingerprint(),
            "seed": self._seed,
            "has_seen_flag": self._success.has_seen_flag,
            "drops_unfit_mask": self._masks.drops_unfit_method,
        }
        return state | {"statistics_at_reset": self._statistics, "statistics": self.statistics()}

    def restore(self, states: list[dict[str, Any]]) -> tuple[Packed, Note, bool]:
        """Replay this env's open episode. If that leads somewhere else, start a new one and say False."""
        state = states[self.index]
        self._success.has_seen_flag = state["has_seen_flag"]
        self._masks.drops_unfit_method = state["drops_unfit_mask"]
        self.rewind()
        self._number = state["episode"]
        self._running.load(state["statistics_at_reset"])
        self._begin(self._seed_of(self._number) if state["seed"] is None else state["seed"])
        with suppress(EnvError):  # once a replay has strayed, its actions may be illegal
            for action in state["actions"]:
                if not self.spaces.actions.permits(self._allowed, action):
                    break
                if any(note.ending for note in self.step(action)[2]):
                    break
        if self._fingerprint() == state["fingerprint"]:
            return self._obs, Note(self.index, self._allowed), True
        self._running.load(state["statistics"])
        return *self.start(), False

    def _seed_of(self, episode: int) -> int:
        return episode_seed(self._seeds, episode * self._settings.num_envs + self.index)

    def _reset(self, seed: int) -> tuple[Any, dict[str, Any]]:
        self._statistics = self._running.statistics()
        try:
            return reset_at(self.env, draw_start(self._settings.starts, seed), seed)
        except ENV_FAILURES as error:
            raise env_error(error, f"in reset(seed={seed})") from error

    def _fingerprint(self) -> str:
        digest = hashlib.sha256(f"{self._number} {self._length} {self._return!r}".encode())
        for part in self._obs.values():
            digest.update(part.tobytes())
        return digest.hexdigest()
