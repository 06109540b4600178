"""One environment, lent out between the policy's episodes."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from icm.envs.spaces.observations import Packed
from icm.envs.stepping.copies import Envs
from icm.envs.stepping.routes import Ending, Recording, Route, Trace
from icm.rollout.updates import Episode

Decide = Callable[[Packed, np.ndarray | None], np.ndarray]  # an observation and its mask, to an action row
TRACE_STEPS = 1024  # a longer episode is handed on in pieces


class Outcome(NamedTuple):
    """Of an episode, or of as much of it as was played."""

    episode_return: float
    length: int
    ending: Ending | None

    @property
    def success(self) -> bool:
        return bool(self.ending and self.ending.success)


class Course:
    """Every step that is taken here is counted, and shown to `keep`. None is taken beyond the run's `last_step`."""

    def __init__(
        self, envs: Envs, index: int, step: int, last_step: int, keep: Callable[[Trace], None] | None = None
    ) -> None:
        self._envs, self._index, self._keep = envs, index, keep
        self._first_step = self.step = step
        self.last_step = last_step
        self.episodes: list[tuple[Episode, Ending]] = []  # those that belong in the run's logs

    @property
    def copies(self) -> int:
        return 1

    @property
    def steps(self) -> int:
        return self.step - self._first_step

    @property
    def steps_left(self) -> int:
        return max(self.last_step - self.step, 0)

    def follow(self, route: Route) -> Trace:
        """Begin an episode, and replay the route for as long as that lasts."""
        trace = self.approach(route)
        if self._keep:
            self._keep(trace)
        return trace

    def approach(self, route: Route) -> Trace:
        """The same, but whoever goes on from there keeps the steps, together with its own."""
        trace = self._call("follow", Route(route.seed, route.actions[: self.steps_left]))
        self.step += len(trace.actions)
        return trace

    def walk(self, actions: np.ndarray) -> Trace:
        """Go on in that episode. An action that has changed nothing, or is masked, gives way to a random one."""
        return self._counted(self._call("walk", actions[: self.steps_left]))

    def play(self, decide: Decide, most_steps: int, seed: int | None = None) -> list[Outcome]:
        """An episode in each copy, from the environment's own start: the next in turn, or that of the seed."""
        self._call("start", seed)
        return [self.play_on(decide, most_steps)]

    def play_on(self, decide: Decide, most_steps: int) -> Outcome:
        """The rest of the open episode. It is left unfinished after `most_steps`, or at the run's last step."""
        (obs, note), (seed, earlier_steps) = self._call("hand_over"), self._call("position")
        allowed, ending, step = note.allowed, None, partial(self._envs.call_one, self._index, "step")
        length, earned = 0, 0.0
        while not ending and (count := min(TRACE_STEPS, most_steps - length, self.steps_left)):
            recording = Recording(seed, earlier_steps + length, obs, allowed)
            for _ in range(count):
                action = decide(obs, allowed)
                obs, reward, notes = step(action)
                allowed, ending = notes[0][1:] if notes else (None, None)
                recording.add(action, reward, obs, allowed)
                if ending:
                    break
            trace = self._counted(recording.trace(ending))
            length += len(trace.actions)
            earned += float(trace.rewards.sum())
        return Outcome(ending.episode_return if ending else earned, length, ending)

    def log_episode(self, ending: Ending, policy: str, copy: int) -> None:
        """One that a policy has just played whole."""
        named = ending._replace(details=ending.details | {"policy": policy})
        self.episodes.append((Episode.of(ending, self.step, self._index + copy), named))

    def _call(self, method: str, *args: object) -> Any:
        return self._envs.call_one(self._index, method, *args)

    def _counted(self, trace: Trace) -> Trace:
        self.step += len(trace.actions)
        if self._keep:
            self._keep(trace)
        return trace
