"""Stacking defaults, a file and overrides into checked settings."""

import copy
import reprlib
from collections.abc import Container, Iterable, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pydantic import ValidationError
from ruamel.yaml.error import YAMLError

from icm.config.formats import (
    FIRST_KEYS,
    FORMAT,
    RETIRED,
    defaults_of,
    filled,
    flat_settings,
    from_the_recipe,
    in_place_of,
    read_format,
)
from icm.config.keys import all_keys, split_key
from icm.config.presets import CLASSIC, find_config, is_preset, read_preset
from icm.config.section import Section, accepted_values, is_section
from icm.config.settings import Settings, keys_with_means
from icm.config.yaml_text import COMMA_ADVICE, DECIMAL_COMMA, MAX_DEPTH, Document, read_yaml, read_yaml_file, write_yaml
from icm.errors import InputError, did_you_mean

HEADERS = ("preset", "format")  # a file's keys that are not settings
MAX_STACKED, MAX_FILES = 10, 100


class _Assignment(NamedTuple):
    name: str  # of a setting, or of a section that is cleared
    rest: list[str]  # a path within the setting's value
    value: Any
    origin: str
    of_preset: bool
    of_file: bool


class SettingsDraft:
    """Unchecked values, each with where it came from, so that an error can point there."""

    def __init__(self, settings_format: int | None = None) -> None:
        """With an older format, what is left unset takes that format's defaults."""
        self._assignments: list[_Assignment] = []
        self._beneath: dict[str, Any] = {}  # in place of today's defaults, by dotted key
        self._retired: dict[str, Any] = {}  # those of the document that is being merged
        self._files: list[Path] = []  # those that are being read, outermost first
        self.files: list[Path] = []  # all that have been read
        self._of_format_2: slice | None = None  # the assignments that were written for that format
        self._lay_format_beneath(settings_format or FORMAT, slice(None))

    def merge_file(self, preset_or_file: str | Path) -> None:
        file = find_config(preset_or_file)
        if file.resolve() in self._files:
            raise InputError(f"{file} stacks on itself, through `preset`.")
        if len(self._files) >= MAX_STACKED or len(self.files) >= MAX_FILES:
            raise InputError(f"{file}: presets stack {MAX_STACKED} deep at most, and {MAX_FILES} files in all.")
        self._files.append(file.resolve())
        self.files.append(file)
        try:
            self.merge(read_preset(file) if is_preset(file) else read_yaml_file(file))
        finally:
            self._files.pop()

    def merge(self, document: Document, saved: bool = False) -> None:
        """Take each setting that the document mentions, by nested or dotted keys, on top of its `preset`.

        `saved` says that a run wrote it, whatever has been edited out of it since.
        """
        mapping, headers = document.value, {}
        if isinstance(mapping, Mapping):
            headers = {str(key).strip().lower(): key for key in mapping if str(key).strip().lower() in HEADERS}
            mapping = {key: value for key, value in mapping.items() if key not in headers.values()}
        if "preset" in headers:
            self._stack_on(document.value[headers["preset"]], document.origin((str(headers["preset"]),)))
        named: set[str] = set()
        self._merge(mapping, document, (), "", named)
        so_far = slice(len(self._assignments))
        if "format" in headers:
            given = document.value[headers["format"]]
            self._lay_format_beneath(read_format(given, document.origin((str(headers["format"]),))), so_far)
        elif saved or named >= FIRST_KEYS:
            self._lay_format_beneath(1, so_far)
        retired, self._retired = self._retired, {}
        for key, value in in_place_of(retired, {one.name: one.value for one in self._assignments}).items():
            self.assign(key, value, document.origin(()))

    def assign(self, key: str, value: Any, origin: str) -> None:
        """Replace the key's whole value."""
        name, rest = split_key(key, origin)
        if _is_deeper(value, MAX_DEPTH - name.count(".") - 1 - len(rest)):
            raise InputError(f"{origin}: {name} is nested deeper than the limit of {MAX_DEPTH} levels.")
        of_preset = bool(self._files) and is_preset(self._files[-1])
        self._assignments.append(_Assignment(name, rest, copy.deepcopy(value), origin, of_preset, bool(self._files)))
        if is_section(all_keys()[name].annotation):
            self._merge(value, Document(value, origin), (), f"{name}.", set())

    def assign_text(self, assignment: str) -> None:
        self.assign(*read_assignment(assignment), "--set")

    def prefer(self, values: Mapping[str, Any]) -> None:
        """By dotted key, in place of the defaults."""
        self._beneath |= values

    @property
    def origins(self) -> dict[str, str]:
        return {one.name: one.origin for one in self._assignments}

    def is_from_an_argument(self, key: str) -> bool:
        """Whether a flag or an argument set it last, rather than a file."""
        return {one.name: not one.of_file for one in self._assignments}.get(key, False)

    def from_presets(self) -> dict[str, Any]:
        """What the built-in presets among the layers set, by dotted key."""
        return {one.name: one.value for one in self._assignments if one.of_preset}

    def resolve(self, without: Container[str] = ()) -> Settings:
        """`without` names the settings whose values from built-in presets are left out."""
        values: dict[str, Any] = {}
        for one in self._assignments:
            if not (one.of_preset and one.name in without):
                _apply(one, values)
        if self._of_format_2:
            for key, value in self._migrated_from_format_2(self._assignments[self._of_format_2]).items():
                _apply(_Assignment(key, [], value, "format 2", False, True), values)
        try:
            return Settings.model_validate(filled(values, self._beneath))
        except ValidationError as error:
            raise InputError(self._explain(error.errors()[0])) from None

    def _migrated_from_format_2(self, old: list[_Assignment]) -> dict[str, Any]:
        """What was set on top of the old assignments stands, even if it is then refused."""
        set_since = {one.name for one in self._assignments[len(old) :]}
        migrated = from_the_recipe({one.name: one.value for one in self._assignments})
        return {key: value for key, value in migrated.items() if key not in set_since}

    def _lay_format_beneath(self, number: int, written_for_it: slice) -> None:
        if number != FORMAT:
            self._beneath |= defaults_of(number)
            self._of_format_2 = written_for_it if number == 2 else None

    def _stack_on(self, presets: Any, origin: str) -> None:
        names = [] if presets is None else presets if isinstance(presets, list | tuple) else [presets]
        for place, name in enumerate(names):
            if not isinstance(name, str | Path):
                raise InputError(f"{origin}: preset must be a preset or a file, or a list of them, not {name!r:.60}.")
            try:
                file = find_config(name, beside=self._files[-1] if self._files else None)
            except InputError as error:
                raise InputError(f"{origin}: {error}") from None
            if place == 0 and is_preset(file) and file.stem == CLASSIC:
                self._beneath |= flat_settings(read_preset(file))  # these are defaults, so earlier layers stand
            else:
                self.merge_file(file)

    def _merge(self, mapping: Any, document: Document, path: tuple[str, ...], prefix: str, seen: set[str]) -> None:
        if mapping is None:
            return
        if not isinstance(mapping, Mapping):
            example = " Write it as env: {id: ...}, or env.id." if prefix == "env." else ""
            raise InputError(
                f"{document.origin(path)}: {prefix[:-1] or 'settings'} must be `key: value` pairs, "
                f"not {reprlib.repr(mapping)}.{example}"
            )
        for key, value in mapping.items():
            inner = (*path, str(key))
            origin = document.origin(inner)
            if f"{prefix}{key}" in RETIRED:
                self._retired[f"{prefix}{key}"] = value
                continue
            name, rest = split_key(f"{prefix}{key}", origin)
            if is_section(all_keys()[name].annotation):
                self._merge(value, document, inner, f"{name}.", seen)
                continue
            full_name = ".".join([name, *rest])
            if full_name in seen:
                raise InputError(f"{origin}: duplicate key: '{full_name}' is set twice.")
            seen.add(full_name)
            self.assign(full_name, value, origin)

    def _explain(self, problem: Any) -> str:
        name, _ = split_key(".".join(map(str, problem["loc"][:2])), "") if problem["loc"] else ("", [])
        where = f"{self.origins[name]}: " if name in self.origins else ""
        if problem["type"] == "assertion_error":
            return f"{where}{problem['ctx']['error']}"
        field, given = all_keys()[name], problem["input"]
        hint = ""
        if problem["type"] == "extra_forbidden":
            given = {problem["loc"][-1]: given}
        elif isinstance(given, str) and DECIMAL_COMMA.fullmatch(given):
            hint = " Put a list in brackets: [64, 64]." if "tuple[" in str(field.annotation) else f" {COMMA_ADVICE}"
        elif problem["type"] == "literal_error" and len(problem["loc"]) <= 2:
            hint = did_you_mean(str(given), get_args(field.annotation))
        return f"{where}{name} must be {accepted_values(field)}, not {reprlib.repr(given)}.{hint}"


def read_assignment(assignment: str) -> tuple[str, Any]:
    """`key=value`, where the value is YAML."""
    key, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as ppo.lr=1e-3, not {reprlib.repr(assignment)}.")
    return key, read_yaml(text, f"--set {key}").value


def _is_deeper(value: Any, levels: int) -> bool:
    """Level by level, since a value from Python may be too deep for recursion, or hold itself."""
    values = [value]
    for _ in range(levels + 1):
        nests = {id(one): one for one in values if isinstance(one, dict | list | tuple)}
        if not nests:
            return False
        values = [item for one in nests.values() for item in (one.values() if isinstance(one, dict) else one)]
    return True


def _apply(assignment: _Assignment, values: dict[str, Any]) -> None:
    name = assignment.name
    if is_section(all_keys()[name].annotation):
        values.pop(name, None)
        return
    *parents, last = [*name.split("."), *assignment.rest]
    for parent in parents:
        inner = values.get(parent)
        if (name, parent) == ("env.info_keys", "info_keys"):  # its short forms must not be lost
            inner = values[parent] = keys_with_means(inner)
        if not isinstance(inner, dict):
            values[parent] = {"id": inner} if isinstance(inner, str) else {}
        values = values[parent]
    values[last] = copy.deepcopy(assignment.value)


def load_settings(
    config: str | Path | None = None, assignments: Iterable[str] = (), values: Mapping[str, Any] | None = None
) -> Settings:
    """Defaults, then a preset or file, then `key=value` texts, then values by nested or dotted keys."""
    draft = SettingsDraft()
    if config is not None:
        draft.merge_file(config)
    for assignment in assignments:
        draft.assign_text(assignment)
    draft.merge(Document(values, "settings"))
    return draft.resolve()


def saved_settings(document: Document, changes: Mapping[str, Any] | None = None) -> Settings:
    """From what a run wrote. Whatever that lacks is as it was when the run was saved."""
    draft = SettingsDraft()
    draft.merge(document, saved=True)
    draft.merge(Document(changes, "settings"))
    return draft.resolve()


def settings_from_yaml(text: str, name: str) -> Settings:
    return saved_settings(read_yaml(text, name))


def settings_to_yaml(settings: Settings, leave_out: Container[str] = ()) -> str:
    return write_yaml(
        {"format": FORMAT} | {key: value for key, value in _plain(settings).items() if key not in leave_out}
    )


def require_saveable(settings: Settings) -> None:
    """Refuse values from Python that a run folder would not give back as they were."""
    try:
        if repr(settings_from_yaml(settings_to_yaml(settings), "config.yaml")) == repr(settings):
            return
        problem = "a value in kwargs would come back as another type"
    except (YAMLError, InputError) as error:
        problem = str(error).rstrip(".")
    if (settings.env.starts or settings.evaluation.starts) and "the limit of" in problem:
        raise InputError(f"A run saves its starts with its settings, and {problem}. Give fewer starts.")
    raise InputError(f"Settings are saved as YAML, and {problem}. Pass such values inside an environment factory.")


def _plain(value: Any) -> Any:
    """Sections as dicts and their tuples as lists. Within kwargs, a tuple stays one."""
    if isinstance(value, Section):
        return {name: _plain(item) for name, item in value}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


def setting_values(settings: Settings) -> dict[str, Any]:
    """By dotted key."""
    keys = [key for key, field in all_keys().items() if not is_section(field.annotation)]
    return {key: _plain(attrgetter(key)(settings)) for key in keys}


def differing_keys(first: Settings, second: Settings) -> list[str]:
    keys = [key for key, field in all_keys().items() if not is_section(field.annotation)]
    return [key for key in keys if attrgetter(key)(first) != attrgetter(key)(second)]
