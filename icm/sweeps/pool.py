"""Trials in flight on Ray. One that is lost with its worker is sent again."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import ray
from ray import exceptions
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from icm.config import Settings
from icm.envs.making import UNNAMED_FACTORY
from icm.errors import RunError, one_line
from icm.sweeps.own_modules import named_modules
from icm.sweeps.trials import Outcome, Trial
from icm.sweeps.worker import Board, run_trial
from icm.sweeps.workplace import Files, Workplace

MAX_CRASHES = 3
POLL_SECONDS = 0.5
_NODE_LOST = (exceptions.NodeDiedError, exceptions.ObjectLostError, exceptions.LocalRayletDiedError)
_CRASHED = (exceptions.WorkerCrashedError, exceptions.OutOfMemoryError)

log = logging.getLogger(__name__)


@dataclass
class _Flight:
    trial: Trial
    cores: int = 1
    attempts: int = 0
    crashes: int = 0
    share: float = 0.0  # of its steps


class Pool:
    def __init__(self, workplace: Workplace, cores: int | None, board: Any) -> None:
        self._workplace, self._limit, self._board = ray.put(workplace), cores, board
        self._flights: dict[ray.ObjectRef, _Flight] = {}
        self._posts = board.take.remote()
        self._in_shared_process = ray.remote(max_retries=0)(run_trial)
        # The user's modules may keep state, which must not pass from one trial to the next.
        self._in_own_process = ray.remote(max_retries=0, max_calls=1)(run_trial)

    @property
    def cores(self) -> int:
        total = int(ray.cluster_resources().get("CPU", 0))
        return min(total, self._limit or total)

    def shares(self) -> list[float]:
        """How far each trial in flight is."""
        return [flight.share for flight in self._flights.values()]

    def has_room(self) -> bool:
        """With no limit, one trial more than fits waits in Ray's queue, which is what makes a cluster grow."""
        busy = sum(flight.cores for flight in self._flights.values())
        return busy < self._limit if self._limit else busy <= self.cores

    def send(self, trial: Trial) -> None:
        self._send(_Flight(trial))

    def wait(self) -> Iterator[tuple[Trial, Outcome, Files]]:
        """The trial that ends within a short while, if one does."""
        ready, _ = ray.wait(list(self._flights), timeout=POLL_SECONDS)
        self._read_board()
        for reference in ready:
            flight = self._flights.pop(reference)
            if result := self._collect(reference, flight):
                yield flight.trial, result[0].model_copy(update={"attempts": flight.attempts}), result[1]

    def cancel(self) -> None:
        for reference in self._flights:
            with suppress(exceptions.RayError):
                ray.cancel(reference)

    def _send(self, flight: _Flight) -> None:
        settings = flight.trial.settings
        flight.attempts, flight.share, flight.cores = flight.attempts + 1, 0.0, self._cores_for(settings)
        has_own_code = named_modules(settings) or settings.env.id == UNNAMED_FACTORY
        function = self._in_own_process if has_own_code or _gpus(settings) else self._in_shared_process
        task = function.options(num_cpus=flight.cores, num_gpus=_gpus(settings), name=flight.trial.name)
        self._flights[task.remote(flight.trial, self._workplace, self._board)] = flight

    def _cores_for(self, settings: Settings) -> int:
        """No more than a node has, or the trial would wait for ever."""
        if (wanted := settings.cores) == 1:
            return 1
        largest = max(int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"])
        return max(1, min(wanted, largest, self._limit or wanted))

    def _collect(self, reference: ray.ObjectRef, flight: _Flight) -> tuple[Outcome, Files] | None:
        try:
            return ray.get(reference)
        except exceptions.RayTaskError as error:  # run_trial reports a trial's own failures, so this is the node's
            raise RunError(
                f"A worker could not run {flight.trial.name}: {one_line(error.cause)[-200:]}\n"
                "Every node needs the same icm, with its sweep extra, and room on its disk."
            ) from error
        except _NODE_LOST:
            pass
        except _CRASHED as error:
            flight.crashes += 1
            if flight.crashes == MAX_CRASHES:
                cause = "ran out of memory" if isinstance(error, exceptions.OutOfMemoryError) else "died"
                message = f"Its process {cause}, {MAX_CRASHES} times. `train` with its config.yaml may show why."
                return Outcome(status="failed", error=message), {}
        except exceptions.RayError as error:
            raise RunError(f"Ray failed ({one_line(error)[:200]}). Run this again to finish the sweep.") from error
        log.warning("%s lost its worker, and runs again.", flight.trial.name)
        self._send(flight)
        return None

    def _read_board(self) -> None:
        if ray.wait([self._posts], timeout=0)[0]:
            with suppress(exceptions.RayError):  # only the display depends on it
                shares = ray.get(self._posts)
                for flight in self._flights.values():
                    flight.share = shares.get(flight.trial.name, flight.share)
            self._posts = self._board.take.remote()


@contextmanager
def open_pool(workplace: Workplace, cores: int | None) -> Iterator[Pool]:
    context = ray.get_runtime_context()
    pool = Pool(workplace, cores, _board(context.get_node_id(), context.get_job_id()))
    try:
        yield pool
    finally:
        pool.cancel()


@lru_cache(maxsize=1)
def _board(node: str, job: str) -> Any:
    """One for each connection to Ray: a new actor would use up a worker that has already imported torch."""
    here = NodeAffinitySchedulingStrategy(node, soft=False)
    return ray.remote(Board).options(num_cpus=0, max_restarts=-1, scheduling_strategy=here).remote()


def lacks_gpu(variants: Sequence[Settings]) -> bool:
    return any(map(_gpus, variants)) and not ray.cluster_resources().get("GPU")


def _gpus(settings: Settings) -> int:
    """With `auto` or `cuda:N`, a trial reserves none, and sees its node's GPUs as `train` would."""
    return int(settings.device == "cuda")
