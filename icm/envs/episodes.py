"""The owner of one environment's episodes: their seeds, their endings, and the log that replays them."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from icm.config.settings import EnvSettings
from icm.envs.coordinates import Coordinates, find_coordinates
from icm.envs.faults import ENV_FAILURES, env_error
from icm.envs.observations import FrameStack, Packed
from icm.envs.rewards import COMPONENTS, read_reward
from icm.envs.spaces import Spaces
from icm.envs.starts import check_starts, draw_start, reset_at
from icm.envs.tallies import Details, Tally, end_reason
from icm.errors import EnvError
from icm.seeding import episode_seed

MAX_REPLAY_STEPS = 200_000  # an endless episode must not grow its log, or the wait at a resume, for ever


class Ending(NamedTuple):
    final_obs: Packed
    truncated: bool
    episode_return: float
    length: int
    success: bool | None
    details: Details

    @property
    def reason(self) -> str:
        return str(self.details.get("end_reason", "truncated" if self.truncated else "terminated"))


class Note(NamedTuple):
    """What only some steps bring. `allowed` belongs to the observation that comes with it."""

    env: int
    allowed: np.ndarray | None
    ending: Ending | None = None


def episode_success(info: dict[str, Any], episode_return: float, success_return: float | None) -> bool | None:
    for key in ("is_success", "success"):
        if info.get(key) is not None:
            return bool(np.all(info[key]))
    return None if success_return is None else episode_return >= success_return


class Episodes:
    """Steps through episode after episode, so that no step is ever spent on a reset.

    Every episode starts from a seed of its own. That seed and the actions since are then all that a
    checkpoint needs; pickling would silently lose the state of simulators such as MuJoCo and ALE.
    """

    def __init__(self, env: gym.Env, spaces: Spaces, settings: EnvSettings, seeds: int, index: int) -> None:
        self.env, self.index = env, index
        self._spaces, self._settings, self._seeds = spaces, settings, seeds
        self._stack = stack = FrameStack(spaces.observations.frames)
        self._decode, pack = spaces.actions.decode, spaces.observations.pack
        self._observe = pack if stack.frames == 1 else lambda obs: stack.push(pack(obs))
        self._coordinates = find_coordinates(env, settings)
        self._locate = self._coordinates and self._coordinates.reader(env)
        self._positions: list[Any] = []  # before each step since `take_positions`, and now
        self._tally = Tally(settings, warns=index == 0) if settings.reward_weights or settings.info_keys else None
        self._number = -1
        self._actions = bytearray()
        self._return, self._length = 0.0, 0
        self._obs: Packed = {}
        self._allowed: np.ndarray | None = None
        if index == 0:
            check_starts(env, settings.starts)

    def start(self) -> tuple[Packed, Note]:
        """Begin the next episode."""
        self._number += 1
        self._actions.clear()
        self._stack.clear()
        if self._tally:
            self._tally.clear()
        self._return, self._length = 0.0, 0
        seed = episode_seed(self._seeds, self._number * self._settings.num_envs + self.index)
        try:
            obs, info = reset_at(self.env, draw_start(self._settings.starts, seed), seed)
            self._obs, self._allowed = self._observe(obs), self._read_mask(info)
            if self._locate:
                self._positions[-1:] = [self._locate(obs, info)]
        except ENV_FAILURES as error:
            raise env_error(error, f"in reset(seed={seed})") from error
        return self._obs, Note(self.index, self._allowed)

    def step(self, action: np.ndarray) -> tuple[Packed, Any, Sequence[Note]]:
        """After an ending, the observation is the next episode's first, and the note holds the final one.

        A vector reward comes as its components.
        """
        self._length += 1
        if self._length <= MAX_REPLAY_STEPS:
            self._actions += action.tobytes()
        try:
            obs, reward, terminated, truncated, info = self.env.step(self._decode(action))
            self._obs = self._observe(obs)
            reward = read_reward(reward)
            self._return += reward
            if self._tally:
                reward = info[COMPONENTS] if self._settings.reward_weights else reward
                self._tally.add(reward, info or {})
            if self._locate:
                self._positions.append(self._locate(obs, info))
            if not (terminated or truncated):
                self._allowed = self._read_mask(info) if info and "action_mask" in info else None
                return self._obs, reward, () if self._allowed is None else (Note(self.index, self._allowed),)
            success = episode_success(info or {}, self._return, self._settings.success_return)
            details = end_reason(info or {}) | (self._tally.details() if self._tally else {})
        except ENV_FAILURES as error:
            raise env_error(error, f"in step {self._length} of its episode") from error
        ending = Ending(self._obs, not terminated, self._return, self._length, success, details)
        obs, note = self.start()
        return obs, reward, (Note(self.index, note.allowed, ending),)

    def holds(self, env: gym.Env) -> bool:
        return self.env.unwrapped is env.unwrapped

    def coordinates(self) -> Coordinates | None:
        return self._coordinates

    def take_positions(self, steps: int) -> np.ndarray:
        """[steps, 2]: where each of the last steps was taken from."""
        taken, self._positions = self._positions[-steps - 1 : -1], self._positions[-1:]
        return np.array(taken, np.float64)

    def state_dict(self) -> dict[str, Any]:
        actions = np.frombuffer(bytes(self._actions), np.float32).reshape(-1, self._spaces.actions.size)
        return {"episode": self._number, "actions": actions, "fingerprint": self._fingerprint()}

    def restore(self, states: list[dict[str, Any]]) -> tuple[Packed, Note, bool]:
        """Replay this env's open episode. If that leads somewhere else, start a new one and say False."""
        state = states[self.index]
        self._number = state["episode"] - 1
        self.start()
        with suppress(EnvError):  # once a replay has strayed, its actions may be illegal
            for action in state["actions"]:
                if self._number != state["episode"] or not self._spaces.actions.permits(self._allowed, action):
                    break
                self.step(action)
        if self._fingerprint() == state["fingerprint"]:
            return self._obs, Note(self.index, self._allowed), True
        return *self.start(), False

    def _read_mask(self, info: dict[str, Any]) -> np.ndarray | None:
        mask = info.get("action_mask")
        return None if mask is None or not self._spaces.actions.choices else self._spaces.actions.read_mask(mask)

    def _fingerprint(self) -> str:
        digest = hashlib.sha256(f"{self._number} {self._length} {self._return!r}".encode())
        for part in self._obs.values():
            digest.update(part.tobytes())
        return digest.hexdigest()
