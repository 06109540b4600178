"""One environment between the policy's episodes, as a start source may use it."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from icm.envs.spaces.observations import Packed
from icm.envs.stepping.copies import Envs
from icm.envs.stepping.episodes import MAX_TRACED_STEPS, Ending
from icm.envs.stepping.routes import Route, Trace

Decide = Callable[[Packed, np.ndarray | None], np.ndarray]  # an observation and its mask, to an action row


class Course:
    """Every step that is taken here is counted in `steps`."""

    def __init__(self, envs: Envs, index: int, deterministic: Callable[[], Decide], steps_left: int) -> None:
        self._envs, self.index, self._deterministic, self._allowance = envs, index, deterministic, steps_left
        self.steps = self._length = 0

    @property
    def steps_left(self) -> int:
        """Of the whole run."""
        return self._allowance - self.steps

    def can_go_on(self, trace: Trace) -> bool:
        return self.steps_left > 0 and 2 * len(trace.actions) < MAX_TRACED_STEPS

    def follow(self, route: Route) -> Trace:
        """Begin an episode, and replay the route for as long as that lasts."""
        self._length = 0
        return self._counted(self._envs.call_one(self.index, "follow", route))

    def walk(self, actions: np.ndarray) -> Trace:
        """Go on in that episode. An action that has changed nothing, or is masked, gives way to a random one."""
        return self._counted(self._envs.call_one(self.index, "walk", actions))

    def play(self, patience: int | None = None) -> Ending | None:
        """A fresh episode with the policy's likeliest actions.

        None if the run's steps are used up first, or the very same observation has come `patience` times.
        """
        decide, seen = self._deterministic(), Counter[bytes]()
        obs, note = self._envs.call_one(self.index, "start")
        allowed = note.allowed
        for _ in range(min(self.steps_left, MAX_TRACED_STEPS)):
            self.steps += 1
            obs, _, notes = self._envs.call_one(self.index, "step", decide(obs, allowed))
            allowed = notes[0].allowed if notes else None
            if notes and notes[0].ending:
                return notes[0].ending
            if patience:
                seen[key := b"".join(part.tobytes() for part in obs.values())] += 1
                if seen[key] >= patience:
                    break
        return None

    def trace(self) -> Trace:
        """Of the episode that is open."""
        return self._envs.call_one(self.index, "trace")

    def _counted(self, trace: Trace) -> Trace:
        self.steps += len(trace.actions) - self._length
        self._length = len(trace.actions)
        return trace
