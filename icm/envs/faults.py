"""Telling the user what their environment did wrong, in its own terms."""

import inspect
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym

from icm.envs.foreign import OLD_API_ADVICE
from icm.envs.spaces.actions import BadMask
from icm.envs.spaces.batches import BadBatch
from icm.envs.spaces.observations import BadObservation
from icm.errors import EnvError, IcmError, one_line, users_frames

ENV_FAILURES = (Exception, SystemExit)  # sys.exit() is how many a pygame loop handles a closed window

log = logging.getLogger(__name__)


def env_error(error: BaseException, when: str) -> IcmError:
    """`error` as an EnvError that keeps the environment's own stack frames, and drops ours."""
    if isinstance(error, IcmError):
        return error
    if isinstance(error, BadObservation | BadMask | BadBatch):
        return EnvError(f"The environment's {error} ({when}).")
    if "not enough values to unpack (expected 5, got 4)" in str(error):
        return EnvError(f"The environment's step() returns 4 values, not 5. {OLD_API_ADVICE}")
    frames = users_frames(error) or users_frames(error, libraries=())
    return EnvError(f"The environment failed {when} with {one_line(error)}", frames)


def close_env(env: gym.Env) -> None:
    """By now the work is done or has its own error, and a failure here must not replace either."""
    try:
        env.close()
    except Exception as error:
        log.warning("The environment's close() failed with %s", one_line(error))


@contextmanager
def closing_env(env: gym.Env) -> Iterator[gym.Env]:
    try:
        yield env
    finally:
        close_env(env)


def seeded_reset(env: gym.Env, seed: int, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
    try:
        result = env.reset(seed=seed) if options is None else env.reset(seed=seed, options=options)
    except TypeError as error:
        if "unexpected keyword" in str(error) and "seed" not in inspect.signature(env.unwrapped.reset).parameters:
            raise EnvError(f"The environment's reset() takes no seed. {OLD_API_ADVICE}") from error
        raise
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict | None)):
        raise EnvError(f"The environment's reset() does not return (observation, info). {OLD_API_ADVICE}")
    return result[0], result[1] or {}
