"""Deciding which process each copy of an environment lives in, and closing every one of them in the end."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from icm.config.settings import EnvSettings
from icm.envs.batched.batch import Batch
from icm.envs.batched.first_copy import FirstCopy
from icm.envs.batched.pair import BatchPair
from icm.envs.faults import closing_env
from icm.envs.making import EnvFactory, make_env
from icm.envs.stepping.copies import SAME_ENV_TWICE, Copies, Envs, OneCopy
from icm.envs.stepping.sharing import CannotShare, OneWorld, SharingTrial
from icm.envs.stepping.workers import Workers
from icm.errors import InputError
from icm.system.seeding import global_generators_kept, stream_seed

log = logging.getLogger(__name__)


@contextmanager
def open_envs(
    settings: EnvSettings, seeds: int, factory: EnvFactory | None, build_spare: EnvFactory | None = None
) -> Iterator[Envs]:
    """The copies for training and, with `build_spare`, one more in this process for evaluation."""
    with ExitStack() as stack:
        try:
            envs = stack.enter_context(_as_set(settings, seeds, factory, build_spare))
        except CannotShare as reason:
            envs = stack.enter_context(_in_workers(settings, seeds, factory, build_spare, settings.num_envs))
            if isinstance(reason, OneWorld) and settings.num_envs > 1:
                _require_apart(envs, settings)
            log.warning("Each copy of %s gets a process of its own, because %s.", settings.id, reason)
        yield envs


@contextmanager
def _as_set(
    settings: EnvSettings, seeds: int, factory: EnvFactory | None, build_spare: EnvFactory | None
) -> Iterator[Envs]:
    if settings.subprocesses:
        with _in_workers(settings, seeds, factory, build_spare, settings.workers or settings.num_envs) as envs:
            yield envs
        return
    count, first = settings.num_envs, make_env(settings, factory)
    if isinstance(first, FirstCopy):
        batched = _batched(first, settings, seeds, factory)
        with closing_env(first), batched as batch, with_spare(batch, build_spare) as envs:
            yield envs
        return
    with closing(
        Copies(range(count), settings, seeds, factory, first) if count > 1 else OneCopy(settings, seeds, factory, first)
    ) as envs:
        if build_spare:
            with global_generators_kept():
                envs.add_spare(build_spare)
        yield envs


@contextmanager
def _batched(first: FirstCopy, settings: EnvSettings, seeds: int, factory: EnvFactory | None) -> Iterator[Envs]:
    count, batch = first.simulator.num_envs, Batch(first, settings, seeds)
    if settings.num_envs in (1, count):
        yield batch
        return
    if settings.num_envs != 2 * count:
        raise InputError(
            f"env.num_envs is {settings.num_envs}, but {settings.id} has {count} copies. "
            f"Set it to {count}, or to {2 * count} for two simulators that take turns."
        )
    second = make_env(settings, factory)
    assert isinstance(second, FirstCopy)
    if second.simulator.env is first.simulator.env:
        raise InputError(SAME_ENV_TWICE)
    with closing_env(second), closing(BatchPair(batch, Batch(second, settings, stream_seed(seeds, "half")))) as pair:
        yield pair


@contextmanager
def _in_workers(
    settings: EnvSettings, seeds: int, factory: EnvFactory | None, build_spare: EnvFactory | None, processes: int
) -> Iterator[Envs]:
    # The workers come first, since a forked one would inherit the spare.
    with closing(Workers(processes, settings, seeds, factory)) as workers, with_spare(workers, build_spare) as envs:
        yield envs


@contextmanager
def with_spare(envs: Envs, build_spare: EnvFactory | None) -> Iterator[Envs]:
    with ExitStack() as stack:
        with global_generators_kept():
            envs.spare = stack.enter_context(closing_env(build_spare())) if build_spare else None
        yield envs


def _require_apart(envs: Envs, settings: EnvSettings) -> None:
    trial = SharingTrial(partial(envs.call_one, 0), partial(envs.call_one, 1), envs.spaces.actions)
    if trial.mixes():
        raise InputError(
            f"The copies of {settings.id} step one world between them, even from separate processes. "
            "Give each its own file or port, or set env.num_envs=1."
        )
    envs.probe_steps += trial.steps
