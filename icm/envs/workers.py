"""Environments in worker processes, a group of them in each."""

import contextlib
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode

from icm.config.settings import EnvSettings
from icm.envs.episodes import Note
from icm.envs.observations import Packed
from icm.envs.spaces import Spaces
from icm.errors import EnvError, IcmError


class WorkerEnvs:
    """Gymnasium's vector API carries the groups; their `Episodes` do all the resetting."""

    def __init__(self, open_group: Callable[[range], Any], spaces: Spaces, settings: EnvSettings) -> None:
        self._count = count = settings.num_envs
        self._size = size = -(-count // (settings.workers or count))  # of a group; the last may have spare places
        groups = [range(count)[first : first + size] for first in range(0, count, size)]
        self._actions = np.zeros((len(groups), size, spaces.actions.size), np.float32)
        builders = [partial(_Carried, partial(open_group, group), spaces, size) for group in groups]
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # fork beside idle BLAS threads
            # Not daemons, which may not start processes of their own, as some simulators do.
            self._vector: Any = AsyncVectorEnv(
                builders, copy=False, daemon=False, autoreset_mode=AutoresetMode.DISABLED
            )

    def step(self, actions: np.ndarray) -> tuple[Packed, Any, Sequence[Note]]:
        self._actions.reshape(-1, actions.shape[1])[: self._count] = actions
        with self._watching_workers():
            obs, _, _, _, info = self._vector.step(self._actions)
        rewards, notes = zip(*_raise_failures(info["outcome"]), strict=True)
        rows = {name: part.reshape(-1, *part.shape[2:])[: self._count] for name, part in obs.items()}
        return rows, [*chain(*rewards)], [*chain(*notes)]

    def call(self, method: str, *args: Any) -> list[Any]:
        with self._watching_workers():
            return [*chain(*_raise_failures(self._vector.call("call_group", "call", method, *args)))]

    def close(self) -> None:
        # Not the carrier's own close, which waits for ever on a worker that is dead or stuck in a step.
        for pipe in filter(None, self._vector.parent_pipes):
            with contextlib.suppress(OSError):
                pipe.send(("close", None))
        patience = 2.0
        for process in self._vector.processes:
            process.join(patience)
            if process.is_alive():
                patience = 0.0
                process.kill()
                process.join()
        for pipe in filter(None, self._vector.parent_pipes):
            pipe.close()
        self._vector.closed = True

    @contextlib.contextmanager
    def _watching_workers(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, ConnectionError) as error:
            for index, process in enumerate(self._vector.processes):
                process.join(0.1)
                if (code := process.exitcode) is not None:
                    cause = f"killed by {signal.Signals(-code).name}" if code < 0 else f"exit code {code}"
                    raise EnvError(
                        f"The worker process of environment {index * self._size} died ({cause}). "
                        "To see why, run with env.subprocesses=false."
                    ) from error
            raise EnvError("The connection to an environment's worker process was lost.") from error


def _raise_failures(results: Sequence[Any]) -> Sequence[Any]:
    for result in results:
        if isinstance(result, IcmError):
            raise result
    return results


class _Carried(gym.Env):
    """A group in the shape that a vector env carries. Errors travel as values, to arrive whole."""

    def __init__(self, open_group: Callable[[], Any], spaces: Spaces, size: int) -> None:
        self._open_group = open_group
        self._group: Any = None
        parts = spaces.observations.parts
        self._obs = {name: np.zeros((size, *shape), dtype) for name, (shape, dtype) in parts.items()}
        self.observation_space = gym.spaces.Dict(
            {name: gym.spaces.Box(0, 1, part.shape, part.dtype.type) for name, part in self._obs.items()}
        )
        self.action_space = gym.spaces.Box(-np.inf, np.inf, (size, spaces.actions.size), np.float32)

    def call_group(self, method: str, *args: Any) -> Any:
        try:
            if self._group is None:
                # A terminal signals the whole process group; the parent decides when we stop.
                signal.signal(signal.SIGINT, signal.SIG_IGN)
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
                self._group = self._open_group()
            return getattr(self._group, method)(*args)
        except IcmError as error:
            return error

    def step(self, actions: np.ndarray) -> tuple[Packed, float, bool, bool, dict[str, Any]]:
        outcome = self.call_group("step", actions)
        if not isinstance(outcome, IcmError):
            for name, part in outcome[0].items():
                self._obs[name][: len(part)] = part
            outcome = outcome[1:]
        return self._obs, 0.0, False, False, {"outcome": outcome}

    def close(self) -> None:
        if self._group is not None:
            self._group.close()
