"""The dotted names of the settings."""

from functools import cache
from typing import Any, get_args, get_origin

from pydantic.fields import FieldInfo

from icm.config.foreign_names import advice_for
from icm.config.section import Section, is_section
from icm.config.settings import Settings
from icm.errors import InputError, did_you_mean


@cache
def all_keys(section: type[Section] = Settings, prefix: str = "") -> dict[str, FieldInfo]:
    """Every dotted key, sections included, in the order of their definition."""
    keys = {}
    for name, field in section.model_fields.items():
        keys[prefix + name] = field
        annotation: Any = field.annotation
        if is_section(annotation):
            keys |= all_keys(annotation, f"{prefix}{name}.")
    return keys


def split_key(key: str, origin: str) -> tuple[str, list[str]]:
    """The setting that `key` names, and any further path into a free mapping such as env.kwargs."""
    keys, parts = all_keys(), [part.strip() for part in key.split(".")]
    for length in range(min(len(parts), 2), 0, -1):
        name, rest = ".".join(parts[:length]).lower().replace("-", "_"), parts[length:]
        if name not in keys:
            continue
        annotation = keys[name].annotation
        if not rest or get_origin(annotation) is dict:
            # A nested leaf's name has dots of its own.
            return name, [".".join(rest)] if rest and name in ("env.obs_kinds", "env.info_keys") else rest
        if get_origin(annotation) is not tuple and any(map(is_section, get_args(annotation))):
            return name, rest
    same_ending = [name for name in keys if name.endswith((f".{parts[-1].lower()}", f"_{parts[-1].lower()}"))]
    hint = did_you_mean(key, same_ending) or did_you_mean(key, keys)
    if same_ending and (len(parts) == 1 or not hint):
        hint = " Did you mean " + " or ".join(f"'{name}'" for name in same_ending) + "?"
    hint = advice_for(key) or hint
    raise InputError(f"{origin}: unknown setting '{key[:80]}'.{hint or ' `config` shows them all.'}")
