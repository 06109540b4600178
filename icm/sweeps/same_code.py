"""Keeping a sweep to trials of one task, while the user's code may be edited."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from icm.config import Settings
from icm.envs.factories import factory_checksum, factory_modules
from icm.envs.making import EnvFactory
from icm.errors import InputError
from icm.sweeps.folder import ELSEWHERE
from icm.sweeps.own_modules import checksums, named_modules, own_modules
from icm.sweeps.trials import Outcome


class SweepCode:
    """The user's code as it is when the sweep starts."""

    def __init__(self, variants: Sequence[Settings], factory: EnvFactory | None) -> None:
        names = {name for settings in variants for name in named_modules(settings)}
        self.modules = own_modules(names | (factory_modules(factory) if factory else set()))
        self._checksums = checksums(self.modules)
        self._factory = factory and hashlib.sha256(factory_checksum(factory, into_classes=True).encode()).hexdigest()

    def stamped(self, outcome: Outcome) -> Outcome:
        """A worker knows the modules that the settings name. What a factory reads is known only here."""
        if self._factory is None:
            return outcome
        return outcome.model_copy(update={"code_sha256": self._factory, "modules_sha256": self._checksums})

    def require_same_as_in(self, trial: Path, settings: Settings, outcome: Outcome) -> None:
        if edited := self._edited_since(settings, outcome):
            raise InputError(f"{edited} differs from the code that {trial} ran, so this is another task.\n{ELSEWHERE}")

    def _edited_since(self, settings: Settings, outcome: Outcome) -> str | None:
        for name, checksum in (outcome.modules_sha256 or {}).items():
            if self._checksums.get(name, checksum) != checksum:
                return str(self.modules[name])
        if self._factory:
            return "Your environment" if outcome.code_sha256 not in (None, self._factory) else None
        named = named_modules(settings)
        if outcome.code_sha256 and named <= self.modules.keys():  # a library among them may have been upgraded
            return "Your own module" if outcome.code_sha256 != self._as_format_2_summed(named) else None
        return None

    def _as_format_2_summed(self, names: set[str]) -> str:
        return hashlib.sha256(b"".join(self.modules[name].read_bytes() for name in sorted(names))).hexdigest()
