"""Environments in other processes, here or on a cluster, with a group of `Copies` in each."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from icm.config.settings import EnvSettings
from icm.envs.spaces.readings import Readings
from icm.envs.spaces.spaces import Spaces
from icm.envs.stepping.copies import Envs, Stepped, joined


class Worker(Protocol):
    first: int  # the index of its first environment

    def send(self, *message: Any) -> None:
        """A method of its `Copies`, and the arguments."""

    def receive(self) -> Any:
        """The answer. The very first is the state of its spaces, and the steps that opening took."""


AnyWorker = TypeVar("AnyWorker", bound=Worker)


class Groups(Envs, Generic[AnyWorker]):
    def __init__(self, count: int, settings: EnvSettings) -> None:
        self.settings, every = settings, range(settings.num_envs)
        self._size = -(-settings.num_envs // count)  # of a group; the last may be smaller
        self._indices: Sequence[range] = [every[first : first + self._size] for first in every[:: self._size]]
        self._workers: list[AnyWorker] = []
        self._under_way: dict[int, list[AnyWorker]] = {}  # by half
        self._answered: dict[int, Stepped] = {}
        if middle := len(self._indices) // 2 * self._size:
            self.halves = slice(0, middle), slice(middle, settings.num_envs)

    def step(self, actions: np.ndarray) -> Stepped:
        for worker in self._workers:
            worker.send("step", actions[worker.first : worker.first + self._size])
        return joined(self._answers())

    def read_also(self, readings: Readings) -> None:
        self.spaces = self.spaces.reading(readings)
        for worker in self._workers:
            worker.send("read_also", readings)
        self._answers()

    def send(self, half: int, actions: np.ndarray) -> None:
        copies = self.halves[half]
        self._under_way[half] = [worker for worker in self._workers if copies.start <= worker.first < copies.stop]
        for worker in self._under_way[half]:
            worker.send("step", actions[worker.first - copies.start :][: self._size])

    def receive(self, half: int) -> Stepped:
        return self._answered.pop(half, None) or joined([worker.receive() for worker in self._under_way.pop(half)])

    def call(self, method: str, *args: Any) -> list[Any]:
        self._await_steps()
        for worker in self._workers:
            worker.send("call", method, *args)
        return [*chain(*self._answers())]

    def call_one(self, index: int, method: str, *args: Any) -> Any:
        self._await_steps()
        worker = self._workers[index // self._size]
        worker.send("call_one", index, method, *args)
        return worker.receive()

    def _meet_workers(self) -> None:
        states, probe_steps = zip(*self._answers(), strict=True)
        self.spaces, self.probe_steps = Spaces.from_state(states[0]), sum(probe_steps)
        for state in states[1:]:
            Spaces.from_state(state).require_same_as(self.spaces, "The first copy")

    def _await_steps(self) -> None:
        """A pipe holds one question at a time."""
        for half in list(self._under_way):
            self._answered[half] = self.receive(half)

    def _answers(self) -> list[Any]:
        return [worker.receive() for worker in self._workers]
