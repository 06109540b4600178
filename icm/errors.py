"""The errors that users are meant to see. Each names a cause and, where there is one, a remedy."""

import difflib
import traceback
from collections.abc import Iterable
from pathlib import Path


class IcmError(Exception):
    """An expected failure, shown without our own traceback. `frames` is the part of it in the user's code."""

    exit_code = 1

    def __init__(self, message: str, frames: str = "") -> None:
        super().__init__(message)
        self.frames = frames


class InputError(IcmError, ValueError):
    """What the user gave is wrong: a setting, a file, a name or a folder."""

    exit_code = 2


class RunError(IcmError, RuntimeError):
    """The input was accepted, and the work then failed."""


class EnvError(RunError):
    """The environment failed."""

    def at(self, where: str) -> "EnvError":
        return EnvError(f"{where}: {self}", self.frames)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, with a leading space; empty if none is near."""
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean '{by_lower[nearest[0]]}'?" if nearest else ""


def users_frames(error: BaseException, libraries: tuple[str, ...] = ("gymnasium", "importlib")) -> str:
    """The traceback without our own frames, or those of the libraries that only passed the call on."""
    ours, kept = Path(__file__).resolve().parent, []
    for frame in traceback.extract_tb(error.__traceback__):
        path = Path(frame.filename)
        if not (path.resolve().is_relative_to(ours) or set(path.parts) & set(libraries) or "<frozen" in path.name):
            kept.append(frame)
    if not kept and error.__context__:  # gymnasium.make raises a constructor's TypeError anew
        return users_frames(error.__context__, libraries)
    return "".join(traceback.format_list(kept))


def one_line(error: BaseException) -> str:
    """Somebody else's exception, short enough to sit inside one of our messages."""
    text = " ".join(str(error).split())
    return f"{type(error).__name__}: {text[:400]}" if text else type(error).__name__
