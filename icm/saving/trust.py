"""Whether a run folder, an agent file or a sweep may run the code that it names.

What the user has run or trusted is recorded in their own state folder, where no file of someone else's can put it.
Each record is of one source and one call with its arguments, so a source that is edited is asked about again.
"""

import hashlib
import secrets
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from icm.config import Settings, SettingsDraft, load_settings
from icm.config.secret_values import hidden
from icm.errors import InputError
from icm.saving.folder import CONFIG, PROGRESS, SUMMARY
from icm.saving.named_code import Call, named_code
from icm.system.files import write_atomically

FOLDER_ID = "icm.id"  # by which a folder is known after it has been moved
_SAVED_SETTINGS = (CONFIG, "winner.yaml")
_SIGNS_OF_A_RUN = (FOLDER_ID, SUMMARY, PROGRESS, "checkpoints/step-*", "sweep.json")
WRITTEN_HERE = Call("", "", {})  # recorded for a sweep, whose file the user may go on editing


class Untrusted(InputError):
    pass


class Trust:
    def __init__(self, source: Path, calls: Sequence[Call], is_given: bool = False) -> None:
        """`calls` are what `source` names. `is_given`: the user has passed --trust."""
        self._source, self._calls, self._is_given = source, calls, is_given
        self._identity = _identity(source) if calls else b""

    def require(self, keys: Collection[str] | None = None, is_given: bool = False) -> None:
        """Before running what those settings name, or with None, anything."""
        unknown = [call for call in self._calls if not self.knows(call)]
        needed = [call for call in unknown if keys is None or call.key in keys]
        if needed and not (is_given or self._is_given):
            shown = "; ".join(f"{call.key}: {call}" for call in unknown)
            raise Untrusted(
                f"{self._source} would run code that you have not run from it before. {shown}\n"
                "If you trust whoever wrote that, add --trust (in Python, trust=True). It is needed once."
            )
        for call in needed:
            with suppress(OSError):  # a home folder that cannot be written only means being asked again
                self._record(call).parent.mkdir(0o700, parents=True, exist_ok=True)
                self._record(call).touch()

    def knows(self, call: Call) -> bool:
        return self._record(call).exists()

    def extend_to(self, copy: Path) -> None:
        """An agent file is trusted as far as the run that it was exported from."""
        calls = [call._replace(kwargs=hidden(call.kwargs)) for call in self._calls if self.knows(call)]
        Trust(copy, calls, is_given=True).require()

    def _record(self, call: Call) -> Path:
        digest = hashlib.sha256(self._identity + ascii((call.key, call.name, sorted(call.kwargs.items()))).encode())
        return user_state_path("icm") / "trusted" / digest.hexdigest()


def mark_as_own(folder: Path, calls: Sequence[Call]) -> None:
    """For a folder that this process writes, from settings that the user gave."""
    if calls and not (folder / FOLDER_ID).exists():
        write_atomically(folder / FOLDER_ID, secrets.token_hex(16).encode())
    Trust(folder, calls, is_given=True).require()


def was_written_here(sweep: Path) -> bool:
    return Trust(sweep, [WRITTEN_HERE]).knows(WRITTEN_HERE)


def require_trusted_files(draft: SettingsDraft, settings: Settings, is_given: bool) -> None:
    """For a run's config.yaml or a search's winner.yaml among the layers. Any other file is the user's own input."""
    for file in (named.resolve() for named in draft.files):
        if file.name in _SAVED_SETTINGS and any(any(file.parent.glob(sign)) for sign in _SIGNS_OF_A_RUN):
            in_use = {(call.key, call.name) for call in named_code(settings)}
            calls = [call for call in named_code(load_settings(file)) if (call.key, call.name) in in_use]
            named_again = [key for key in ("env.id", "env.wrappers") if draft.is_from_an_argument(key)]
            Trust(file.parent, [call for call in calls if call.key not in named_again], is_given).require()


def _identity(source: Path) -> bytes:
    if source.is_file():
        with source.open("rb") as file:
            return b"file " + hashlib.file_digest(file, "sha256").digest()
    if (source / FOLDER_ID).is_file():
        return b"id " + (source / FOLDER_ID).read_bytes()
    return b"path " + bytes(source.resolve())  # of an earlier release, and not ours to write to
