"""A run whose copies of the environment step on a Ray cluster."""

import logging
import pickle
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

from icm.config import Settings
from icm.config.settings import EnvSettings
from icm.envs.batched.first_copy import FirstCopy
from icm.envs.faults import close_env
from icm.envs.making import EnvFactory, make_env
from icm.envs.stepping.copies import Copies, Envs
from icm.envs.stepping.groups import Groups
from icm.envs.stepping.opening import with_spare
from icm.errors import EnvError, IcmError, InputError, one_line
from icm.runs.learner import Learner, open_learner
from icm.sweeps.cluster import connected
from icm.sweeps.own_modules import named_modules
from icm.sweeps.same_code import SweepCode
from icm.sweeps.workplace import Workplace, workplace_for
from icm.system.imports import import_module
from icm.system.interrupts import Interrupts

MOST_REBUILDS = 3  # for one answer
SECONDS_TO_CLOSE = 10.0
Message = tuple[Any, ...]

log = logging.getLogger(__name__)


class _Host:
    """A Ray actor. Errors travel as values, to arrive whole."""

    def __init__(self, settings: Settings, workplace: Workplace, indices: range, seeds: int) -> None:
        self._settings, self._workplace, self._indices, self._seeds = settings, workplace, indices, seeds
        self._closing = ExitStack()

    def answer(self, *messages: Message) -> Any:
        """To the last."""
        try:
            for method, *arguments in messages:
                answer = getattr(self if method in ("open", "close") else self._copies, method)(*arguments)
        except IcmError as error:
            return error
        return answer

    def open(self) -> tuple[dict[str, Any], int]:
        import ray

        scratch = self._closing.enter_context(tempfile.TemporaryDirectory(dir=ray.get_runtime_context().get_temp_dir()))
        self._closing.enter_context(self._workplace.entered(self._settings, Path(scratch)))
        settings, factory = self._settings.env, self._workplace.factory
        if isinstance(first := make_env(settings, factory), FirstCopy):
            close_env(first)
            raise InputError(f"--address steps single environments, and {settings.id} is a batched simulator.")
        self._copies = self._closing.enter_context(
            closing(Copies(self._indices, settings, self._seeds, factory, first))
        )
        return self._copies.spaces.state_dict(), self._copies.probe_steps

    def close(self) -> None:
        self._closing.close()


class _Remote:
    """It keeps the messages that would bring a new actor to where this one is."""

    def __init__(self, first: int, new_actor: Callable[[], Any], timeout: float | None) -> None:
        self.first, self._new_actor, self._timeout = first, new_actor, timeout
        self.actor = new_actor()
        self._lasting: list[Message] = []  # those whose effect no saved state holds
        self._recent: list[Message] = []
        self._last_answer: Any = None
        self.send("open")

    def send(self, *message: Any) -> None:
        self._message = pickle.dumps(message)  # the caller writes over its arrays
        self._asked = self.actor.answer.remote(message)

    def receive(self) -> Any:
        import ray

        message = pickle.loads(self._message)
        for attempt in range(MOST_REBUILDS + 1):
            try:
                if attempt:
                    self._rebuild(message)
                answer = self._fetch(self._asked)
                break
            except ray.exceptions.RayActorError as error:
                if attempt == MOST_REBUILDS:
                    raise EnvError(f"The process of environment {self.first} keeps dying: {one_line(error)}") from error
        self._note(message, answer)
        return answer

    def _fetch(self, reference: Any) -> Any:
        import ray

        try:
            answer = ray.get(reference, timeout=self._timeout)
        except ray.exceptions.GetTimeoutError:
            raise EnvError(
                f"Environment {self.first} has not answered for {self._timeout:g} s. It is frozen, or its node is "
                "gone. If it is only slow, raise env.worker_timeout."
            ) from None
        except ray.exceptions.RayTaskError as error:
            raise EnvError(f"A node failed with {one_line(error.cause)}. Each needs the same icm.") from error
        if isinstance(answer, IcmError):
            raise answer
        return pickle.loads(pickle.dumps(answer))  # Ray's arrays are read-only

    def _note(self, message: Message, answer: Any) -> None:
        if message[0] in ("open", "read_also") or message[:2] == ("call", "leave_starts_to_caller"):
            self._lasting.append(message)
        elif message == ("call", "state_dict"):
            self._recent, self._last_answer = [("call", "restore", dict(enumerate(answer, self.first)))], None
        else:
            self._recent.append(message)
            self._last_answer = answer if message[0] == "step" else None

    def _rebuild(self, message: Message) -> None:
        log.warning("The copies from %d on were lost with their process, and are built again.", self.first)
        self.actor = self._new_actor()
        if self._lasting:
            answer = self._fetch(self.actor.answer.remote(*self._lasting, *self._recent))
            if self._last_answer and repr(answer[0]) != repr(self._last_answer[0]):
                self._fetch(self.actor.answer.remote(("call", "start")))
        self._asked = self.actor.answer.remote(message)


class RemoteEnvs(Groups[_Remote]):
    def __init__(self, settings: Settings, workplace: Workplace, seeds: int) -> None:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        nodes = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]}
        cores = sorted((core, node) for node, count in nodes.items() for core in range(count)) or [(0, min(nodes))]
        super().__init__(min(settings.env.workers or len(cores), settings.env.num_envs), settings.env)
        # Ray's own spreading may leave a node idle. An actor reserves no core, so a lost node's can join the others.
        for indices, (_, node) in zip(self._indices, cycle(cores)):
            there = NodeAffinitySchedulingStrategy(node, soft=True)
            host: Any = ray.remote(_Host).options(num_cpus=0, scheduling_strategy=there)
            new_actor = partial(host.remote, settings, workplace, indices, seeds)
            self._workers.append(_Remote(indices[0], new_actor, settings.env.worker_timeout))
        self._meet_workers()

    def close(self) -> None:
        import ray

        with suppress(ray.exceptions.RayError):
            ray.get([worker.actor.answer.remote(("close",)) for worker in self._workers], timeout=SECONDS_TO_CLOSE)


@contextmanager
def open_on_cluster(
    address: str, send: Sequence[Path], settings: Settings, factory: EnvFactory | None
) -> Iterator[Learner]:
    if settings.adapt.model:
        raise InputError("--address cannot be used with adapt.model, whose steps are taken in the model.")
    for name in named_modules(settings):  # which puts the working directory where they are looked for
        import_module(name)
    for_copies = settings.model_copy(update={"init_from": None})
    workplace = workplace_for([for_copies], factory, SweepCode([settings], factory).modules, True, send)

    @contextmanager
    def opener(_: EnvSettings, seeds: int, __: EnvFactory | None, build_spare: EnvFactory | None) -> Iterator[Envs]:
        with closing(RemoteEnvs(for_copies, workplace, seeds)) as remote, with_spare(remote, build_spare) as envs:
            yield envs

    with ExitStack() as stack:
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        stack.enter_context(connected(address, None, Interrupts()))
        for number, handler in handlers.items():  # the run's own, which hold a signal back while it writes
            signal.signal(number, handler)
        yield stack.enter_context(open_learner(settings, factory, opener=opener))
