"""Two batched simulators as the halves of one `Envs`. Each steps in a thread, which native code leaves free."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from icm.envs.batched.batch import Batch
from icm.envs.spaces.batches import as_array
from icm.envs.spaces.observations import Packed
from icm.envs.stepping.copies import Envs, Stepped, joined
from icm.envs.stepping.episodes import Note
from icm.system.seeding import stream_seed


class BatchPair(Envs):
    can_replay = False

    def __init__(self, first: Batch, second: Batch) -> None:
        self._batches, self._size = (first, second), first.settings.num_envs
        self.settings, self.spaces = first.settings.model_copy(update={"num_envs": 2 * self._size}), first.spaces
        self.halves = slice(self._size), slice(self._size, None)
        self.spends_steps_on_resets, self.gpu = first.spends_steps_on_resets, first.gpu
        self._threads = ThreadPoolExecutor(2)
        self._under_way: dict[int, Future[Stepped]] = {}

    def leave_observations_on(self, device: Any) -> None:
        for batch in self._batches:
            batch.leave_observations_on(device)

    def step(self, actions: np.ndarray) -> Stepped:
        for half, copies in enumerate(self.halves):
            self.send(half, actions[copies])
        first, restarted = self.receive(0), self.restarted
        second = self.receive(1)
        self.restarted = [*restarted, *self.restarted]
        return joined(
            [
                ({name: as_array(part) for name, part in obs.items()}, rewards, notes)
                for obs, rewards, notes in (first, second)
            ]
        )

    def send(self, half: int, actions: np.ndarray) -> None:
        self._under_way[half] = self._threads.submit(self._batches[half].step, actions)

    def receive(self, half: int) -> Stepped:
        obs, rewards, notes = self._under_way.pop(half).result()
        self.restarted = [half * self._size + index for index in self._batches[half].restarted]
        return obs, rewards, [self._placed(n, half) for n in notes]

    def start(self, seed: int | None = None) -> list[tuple[Packed, Note]]:
        return [
            (obs, self._placed(note, half))
            for half, batch in enumerate(self._batches)
            for obs, note in batch.start(None if seed is None else stream_seed(seed, "half", half))
        ]

    def restore(self, states: Sequence[dict[str, Any]]) -> list[tuple[Packed, Note, bool]]:
        return [
            (obs, self._placed(note, half), is_exact)
            for half, batch in enumerate(self._batches)
            for obs, note, is_exact in batch.restore([states[half]])
        ]

    def call(self, method: str, *args: Any) -> list[Any]:
        if method in ("start", "restore"):
            return getattr(self, method)(*args)
        return [answer for batch in self._batches for answer in batch.call(method, *args)]

    def call_one(self, index: int, method: str, *args: Any) -> Any:
        return self._batches[0].call_one(index, method, *args)

    def close(self) -> None:
        """It owns no simulator, but none may be closed in the middle of a step."""
        self._threads.shutdown()

    def _placed(self, note: Note, half: int) -> Note:
        return note._replace(env=half * self._size + note.env)
