"""What depends on the episode so far. Arrays are [time, env, ...], and `starts` marks each episode's first step.

On levels that change each episode, everything is a little unfamiliar for ever. Asking what is new within this
episode still points the way out of the first room.
"""

import hashlib
from typing import Any

import numpy as np

from icm.rollout.storage import Observations

MAX_REMEMBERED = 100_000  # an endless episode starts its count afresh here


def fingerprints(obs: Observations, frames: int) -> np.ndarray:
    """64 bits for each row's newest frame, the same in every process."""
    newest = [part.numpy(force=True).reshape(len(part), frames, -1)[:, -1] for part in obs.values()]
    rows = np.concatenate([np.ascontiguousarray(part).view(np.uint8) for part in newest], axis=1)
    return np.frombuffer(b"".join(hashlib.blake2b(row.data, digest_size=8).digest() for row in rows), np.int64)


class FirstVisit:
    """1 where the next observation is new in its episode, else 0. It takes `fingerprints`."""

    def __init__(self, num_envs: int) -> None:
        self.seen: list[set[int]] = [set() for _ in range(num_envs)]

    def __call__(self, before: np.ndarray, after: np.ndarray, starts: np.ndarray) -> np.ndarray:
        new = np.zeros(starts.shape, np.float32)
        for env, seen in enumerate(self.seen):
            steps = zip(before[:, env].tolist(), after[:, env].tolist(), starts[:, env].tolist(), strict=True)
            for step, (here, there, start) in enumerate(steps):
                if start or len(seen) >= MAX_REMEMBERED:
                    seen.clear()
                    seen.add(here)
                if there not in seen:
                    seen.add(there)
                    new[step, env] = 1
        return new

    def state_dict(self) -> dict[str, Any]:
        return {str(env): np.fromiter(seen, np.int64) for env, seen in enumerate(self.seen)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.seen = [set(state[str(env)].tolist()) for env in range(len(self.seen))]


class Elliptical:
    """E3B's bonus (Henaff et al., 2022): f' C^-1 f', where C = ridge * I + the sum of f f' over the episode so far.

    For one-hot features that is about 1 / visits; for others it counts visits to similar observations.
    """

    def __init__(self, num_envs: int, size: int, ridge: float) -> None:
        self.empty = np.eye(size) / ridge
        self.inverses = np.tile(self.empty, (num_envs, 1, 1))

    def __call__(self, before: np.ndarray, after: np.ndarray, starts: np.ndarray) -> np.ndarray:
        bonus = np.zeros(starts.shape, np.float32)
        before, after = before.astype(np.float64), after.astype(np.float64)
        for env, inverse in enumerate(self.inverses):
            for step, start in enumerate(starts[:, env].tolist()):
                if start:
                    inverse[:] = self.empty
                    _absorb(inverse, before[step, env])
                bonus[step, env] = _absorb(inverse, after[step, env])
        return bonus

    def state_dict(self) -> dict[str, Any]:
        return {"inverses": self.inverses}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.inverses = state["inverses"]


def _absorb(inverse: np.ndarray, features: np.ndarray) -> float:
    """Add f f' to C by Sherman and Morrison's formula. Returns the bonus that f had until now."""
    direction = inverse @ features
    bonus = float(features @ direction)
    inverse -= direction[:, None] * (direction / (1 + bonus))
    return bonus


class NoveltyDifference:
    """NovelD (Zhang et al., 2021): max(n[t] - weight * n[t - 1], 0), which pays for crossing into the unfamiliar.

    An episode's first step is compared with itself.
    """

    def __init__(self, num_envs: int, weight: float) -> None:
        self.weight, self.last = weight, np.zeros(num_envs, np.float32)

    def __call__(self, novelty: np.ndarray, starts: np.ndarray) -> np.ndarray:
        previous = np.where(starts, novelty, np.concatenate([self.last[None], novelty[:-1]]))
        self.last = novelty[-1].copy()
        return np.maximum(novelty - self.weight * previous, 0)

    def state_dict(self) -> dict[str, Any]:
        return {"last": self.last}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.last = state["last"]
