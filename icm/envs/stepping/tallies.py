"""What an episode was made of: its reward's components, chosen `info` values, and the reason for its end."""

import logging
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from icm.config.labels import label
from icm.config.settings import EnvSettings
from icm.errors import EnvError, did_you_mean

Details = dict[str, float | str]  # an episode's further columns in episodes.csv

log = logging.getLogger(__name__)


def end_reason(info: Mapping[str, Any]) -> Details:
    reason = info.get("end_reason")
    return {} if reason is None or not label(reason) else {"end_reason": label(reason)}


class Tally:
    """Adds up one episode. A key may be missing from some steps, and a dotted key looks into nested mappings."""

    def __init__(self, settings: EnvSettings, warns: bool) -> None:
        self._keys, self._names = settings.info_keys, settings.component_names
        self._unmet = set(self._keys if warns else ())
        self._last_info: Mapping[str, Any] = {}
        self.clear()

    def clear(self) -> None:
        self._components = np.zeros(len(self._names))
        self._totals: dict[str, tuple[float, int]] = {}

    def add(self, reward: float | np.ndarray, info: Mapping[str, Any]) -> None:
        if self._names:
            self._components += reward
        self._last_info = info
        for key, how in self._keys.items():
            if (value := _number(info, key)) is not None:
                total, count = (0.0, 0) if how == "last" else self._totals.get(key, (0.0, 0))
                self._totals[key] = total + value, count + 1

    def details(self) -> Details:
        for key in sorted(self._unmet - self._totals.keys()):
            hint = did_you_mean(key, map(str, self._last_info))
            log.warning("env.info_keys: the first episode's info had no number under '%s'.%s", key, hint)
        self._unmet.clear()
        details: Details = {
            f"return/{name}": total for name, total in zip(self._names, self._components.tolist(), strict=True)
        }
        for key, (total, count) in self._totals.items():
            details[f"info/{label(key)}"] = total / count if self._keys[key] == "mean" else total
        return details


def _number(info: Mapping[str, Any], key: str) -> float | None:
    value: Any = info
    for step in [key] if key in info else key.split("."):
        value = value.get(step) if isinstance(value, Mapping) else None
    try:
        number = math.nan if value is None else float(value.item() if isinstance(value, np.ndarray) else value)
    except (TypeError, ValueError):
        raise EnvError(f"env.info_keys: info['{key}'] is not a single number: {value!r:.60}.") from None
    return number if math.isfinite(number) else None
