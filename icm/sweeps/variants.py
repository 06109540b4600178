"""The base settings with some values changed, checked as far as can be without building an environment."""

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from gymnasium.envs.registration import EnvSpec, load_env_creator

from icm.config import Settings, SettingsDraft
from icm.config.presets import is_preset
from icm.config.yaml_text import Document
from icm.envs.registry import find_env
from icm.errors import InputError, did_you_mean
from icm.runs.settling import check_env_names, settle
from icm.saving.trust import Trust, require_trusted_files
from icm.sweeps.trials import code_of_sweep
from icm.system.imports import import_callable
from icm.system.paths import user_path

_TAKEN_BY_MAKE = ("max_episode_steps", "disable_env_checker")


class Change(NamedTuple):
    key: str
    value: Any
    origin: str


class Base(SettingsDraft):
    def __init__(
        self,
        file: str,
        settings_format: int | None = None,
        is_checked: bool = False,
        sweeps: Sequence[Path] = (),
        trust: bool = False,
    ) -> None:
        """`is_checked`: the names in the settings are known to exist. `sweeps`: earlier ones that the file is of."""
        super().__init__(settings_format)
        self._file, self._is_checked = file, is_checked
        self._sweeps, self._trust = sweeps, trust

    def merge_variants_file(self, file: Path) -> None:
        """A preset leaves the length that was set, or variants would be compared at lengths that nobody chose."""
        lengths = [one for one in self._assignments if one.name == "total_steps"]
        self.merge_file(file)
        if is_preset(file):
            self._assignments += lengths[-1:]

    def variant(self, changes: Iterable[Change] = ()) -> Settings:
        draft = copy.deepcopy(self)
        for change in changes:
            # Merged, so that a mapping given for a section leaves the rest of that section alone.
            draft.merge(Document({change.key: change.value}, change.origin))
        return draft._checked()

    def _checked(self) -> Settings:
        try:
            settings = self.resolve()
        except InputError as error:
            if str(error).startswith(tuple(self.origins.values())):
                raise
            raise InputError(f"{self._file}: {error}") from None  # two settings disagree, so no one line is at fault
        if self._is_checked:
            return settings
        require_trusted_files(self, settings, self._trust)
        for folder in self._sweeps:
            Trust(folder, code_of_sweep([settings]), self._trust).require()
        unwrapped = settings.model_copy(update={"env": settings.env.model_copy(update={"wrappers": ()})})
        self._check("env.id", check_env_names, unwrapped)
        settings = self._check("env.wrappers", partial(settle, trust=self._trust), self)
        if settings.env.kwargs:
            self._check("env.kwargs", _check_env_arguments, settings)
        if settings.policy.encoder:
            self._check("policy.encoder", import_callable, settings.policy.encoder.id)
        if settings.curiosity.own_class:
            self._check("curiosity.kind", import_callable, settings.curiosity.own_class)
        if settings.init_from:
            self._check("init_from", _check_checkpoint, settings.init_from)
        return settings

    def _check(self, key: str, check: Callable[[Any], Any], subject: Any) -> Any:
        try:
            return check(subject)
        except InputError as error:
            raise InputError(f"{self.origins.get(key, self._file)}: {error}") from error


def _check_env_arguments(settings: Settings) -> None:
    """By the signature alone: this machine may be unable to run a simulator that the cluster can."""
    source: Any = find_env(settings.env.id)[1]
    given: Mapping[str, Any] = settings.env.kwargs
    if isinstance(source, EnvSpec):
        given = {name: value for name, value in given.items() if name not in _TAKEN_BY_MAKE}
        source = source.entry_point
    try:
        parameters = inspect.signature(load_env_creator(source) if isinstance(source, str) else source).parameters
    except Exception:
        return  # the trial will say what is wrong
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    for name in given:
        if name not in parameters:
            hint = did_you_mean(name, parameters) or f" It takes: {', '.join(parameters) or 'none'}."
            raise InputError(f"{settings.env.id} takes no argument '{name}'.{hint}")


def _check_checkpoint(run: str) -> None:
    from icm.saving.checkpoints import Checkpoints  # which loads torch
    from icm.saving.folder import existing_run

    if not (user_path(run).is_file() or Checkpoints(existing_run(run)).paths()):
        raise InputError(f"{run} has no checkpoint to start from. `resume` will train it and write one.")
