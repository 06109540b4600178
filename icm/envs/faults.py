"""Telling the user what their environment did wrong, in its own terms."""

import inspect
import traceback
from pathlib import Path
from typing import Any

import gymnasium as gym

from icm.envs.actions import BadMask
from icm.envs.observations import BadObservation
from icm.errors import EnvError, IcmError, one_line

OLD_API_ADVICE = "It looks like the old Gym API: port it to Gymnasium, or wrap it with the shimmy package."
_OUR_FOLDER = Path(__file__).resolve().parents[1]
_GYMNASIUM_FOLDER = Path(gym.__file__).resolve().parent


def env_error(error: Exception, when: str) -> IcmError:
    """`error` as an EnvError that keeps the environment's own stack frames, and drops ours."""
    if isinstance(error, IcmError):
        return error
    if isinstance(error, BadObservation | BadMask):
        return EnvError(f"The environment's {error} ({when}).")
    if "not enough values to unpack (expected 5, got 4)" in str(error):
        return EnvError(f"The environment's step() returns 4 values, not 5. {OLD_API_ADVICE}")
    frames = [(frame, Path(frame.filename).resolve()) for frame in traceback.extract_tb(error.__traceback__)]
    foreign = [(frame, path) for frame, path in frames if not path.is_relative_to(_OUR_FOLDER)]
    own = [(frame, path) for frame, path in foreign if not path.is_relative_to(_GYMNASIUM_FOLDER)] or foreign
    listing = "".join(traceback.format_list([frame for frame, _ in own]))
    return EnvError(f"The environment failed {when} with {one_line(error)}", listing)


def seeded_reset(env: gym.Env, seed: int) -> tuple[Any, dict[str, Any]]:
    try:
        result = env.reset(seed=seed)
    except TypeError as error:
        if "unexpected keyword" in str(error) and "seed" not in inspect.signature(env.unwrapped.reset).parameters:
            raise EnvError(f"The environment's reset() takes no seed. {OLD_API_ADVICE}") from error
        raise
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise EnvError(f"The environment's reset() does not return (observation, info). {OLD_API_ADVICE}")
    return result
