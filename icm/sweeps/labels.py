"""Settings as short text: for people, and for the names of folders."""

import json
import re
from collections.abc import Container, Sequence
from itertools import count
from typing import Any

from icm.config import Settings
from icm.sweeps.trials import shown_values

LONGEST_NAME = 100  # characters, before the seed


def value_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


def label(settings: Settings, keys: Sequence[str]) -> str:
    values = shown_values(settings)
    name = [settings.label] if settings.label and "label" in keys else []
    return " ".join([*name, *(f"{key}={value_text(values[key])}" for key in keys if key in values and key != "label")])


def folder_name(settings: Settings, keys: Sequence[str], taken: Container[str]) -> str:
    """Safe on every file system and in a shell. `taken` is in lower case, as some file systems ignore case."""
    parts = [re.sub(r'[\[\]{}"]', "", label(settings, [key])) for key in sorted(keys, key="label".__ne__)]
    stem = re.sub(r"[^A-Za-z0-9_.=-]+", "-", "_".join(filter(None, parts)))[:LONGEST_NAME].lstrip(".-")
    name = f"{stem}_seed={settings.seed}".lstrip("_")
    numbered = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(name for name in numbered if name.lower() not in taken)
