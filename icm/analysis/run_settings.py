"""Reading the settings of many runs. Parsing YAML is slow, and the runs of a sweep share nearly every line."""

import json
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from icm.config import Settings
from icm.config.formats import FORMAT, defaults_of, filled, read_format
from icm.config.yaml_text import MAX_BYTES, read_yaml
from icm.runs.folder import CONFIG, read_settings

_TOP_LEVEL_KEY = re.compile(r"^(?=\w)", re.MULTILINE)
_KEY_IN_SECTION = re.compile(r"^(?=  \w)", re.MULTILINE)
_PLAIN_NUMBER = re.compile(r" *(\w+): (-?\d+(?:\.\d+(?:e[-+]\d+)?)?)\n")


def read_run_settings(folder: Path) -> Settings:
    try:
        if (folder / CONFIG).stat().st_size <= MAX_BYTES:
            values = _values_by_entry((folder / CONFIG).read_text(encoding="utf-8"))
            number = read_format(values.pop("format", 1), CONFIG)
            return Settings.model_validate(filled(values, {} if number == FORMAT else defaults_of(number)))
    except (OSError, ValueError, TypeError, AttributeError):
        pass  # not laid out as `train` writes it: the full reader takes any layout, and explains any fault
    return read_settings(folder)


def _values_by_entry(text: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for block in filter(None, _TOP_LEVEL_KEY.split(text)):
        heading, *entries = _KEY_IN_SECTION.split(block)
        if entries and re.fullmatch(r"\w+:\n", heading):
            section = values[heading[:-2]] = {}
            for entry in entries:
                section.update(_parsed(entry))
        else:
            values.update(_parsed(block))
    return values


@lru_cache(maxsize=4096)
def _parsed(entry: str) -> Any:
    if plain := _PLAIN_NUMBER.fullmatch(entry):  # what a search varies, so the cache is no help
        return {plain[1]: json.loads(plain[2])}
    return read_yaml(entry, CONFIG).value


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted key, as `--set` takes them."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat
