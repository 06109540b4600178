"""Sorting runs into tasks, which are never compared with one another, and into groups of seeds within each."""

import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from icm.analysis.runs import Run
from icm.config import Settings
from icm.saving.scoring import TASK_KEYS

# These change what is recorded, and nothing that is learned.
_BOOKKEEPING_KEYS = (
    "checkpoint.",
    "evaluation.",
    "env.coordinates",
    "env.success_return",
    "env.info_keys.",
    "env.reward_names",
    "env.worker_timeout",
    "ppo.noise_scale",
    "trackers",
)
_READ_BY_PLAIN_PPO = ("curiosity.kind", "curiosity.extrinsic_weight")
_OPTIONAL_SECTIONS = ("curiosity.", "adapt.")
_MOST_KEYS_WITH_DEFAULTS = 2  # when more differ, a label leaves out those at their defaults

Values = dict[str, str]  # settings as text, by dotted key


@dataclass(frozen=True, eq=False)
class Group:
    """Runs that differ only in their seed."""

    label: str
    runs: list[Run]

    @cached_property
    def steps(self) -> int:
        """Where the group is scored: the step that keeps the most experience, if shorter runs are left out."""
        lengths = sorted((run.steps for run in self.runs if len(run.episodes["step"])), reverse=True)
        return lengths[int(np.argmax(np.arange(1, len(lengths) + 1) * lengths))] if lengths else 0

    def scored_at(self, step: int) -> list[Run]:
        return [run for run in self.runs if run.steps >= step and (run.episodes["step"][:1] <= step).any()]

    def scores(self, score: Callable[[Run, float], float], step: int) -> np.ndarray:
        return np.array([score(run, step) for run in self.scored_at(step)])


def settings_text(settings: Settings) -> Values:
    """The settings that can have changed a run's learning, its seed aside."""
    values = _flatten(settings.model_dump())
    del values["seed"]
    if values["env.cost"] == "auto":  # a run that never timed its steps behaves as with cheap ones
        values["env.cost"] = "cheap"
    if settings.curiosity.kind == "none":
        values = {key: values[key] for key in values if not key.startswith("curiosity.") or key in _READ_BY_PLAIN_PPO}
    if settings.adapt.model is None:
        values = {key: values[key] for key in values if not key.startswith("adapt.")}
    else:
        values["adapt.corrections"] = "+".join(settings.adapt.corrections) or "none"
    if starts := settings.env.starts:  # too long to show, and the checksum still tells two lists apart
        values["env.starts"] = f"{len(starts)} starts #{zlib.crc32(_as_text(starts).encode()):08x}"
    return {key: _as_text(value) for key, value in values.items() if not key.startswith(_BOOKKEEPING_KEYS)}


def _flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted key, as `--set` takes them."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def _as_text(value: Any) -> str:
    if isinstance(value, str) or type(value) in (int, float):
        return str(value)
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=str, skipkeys=True)


def differing(settings: Sequence[Values]) -> list[str]:
    """The keys with more than one value. To lack curiosity's settings, or adapt's, is no difference."""
    keys = dict.fromkeys(key for values in settings for key in values)
    return [
        key
        for key in keys
        if len({values.get(key) for values in settings if key in values or not key.startswith(_OPTIONAL_SECTIONS)}) > 1
    ]


def split_tasks(runs: Iterable[Run]) -> dict[str, list[Run]]:
    """By a title: the id, and whatever tells the task from others of that id."""
    tasks = _partition(runs, lambda key: key.startswith(TASK_KEYS))
    titled = {}
    for values, members in tasks:
        keys = differing([other for other, _ in tasks if other["env.id"] == values["env.id"]])
        keys += [key for key in values if key.startswith("env.kwargs.") and key not in keys]
        titled[_label(values["env.id"], values, keys)] = members
    return titled


def split_groups(runs: Iterable[Run], rename: Callable[[str], str] = str) -> list[Group]:
    """One task's runs, each under its `label` or the settings that differ. Plain PPO is first, as the baseline."""
    groups = _partition(runs, lambda key: True)
    groups.sort(key=lambda group: (group[0]["curiosity.kind"] != "none", "adapt.model" in group[0]))
    by_label: dict[str | None, list[Values]] = defaultdict(list)
    for values, members in groups:
        by_label[members[0].settings.label or None].append(values)
    varied = {label: differing(alike) for label, alike in by_label.items()}
    methods = {(values["curiosity.kind"], values["policy.activation"]) for values, _ in groups}
    implied = ["policy.activation"] if len(dict(methods)) == len(methods) else []  # each method chose its own
    labelled, defaults = [], settings_text(Settings())
    for values, members in groups:
        label = members[0].settings.label or None
        keys = [key for key in varied[label] if label or key not in ("curiosity.kind", *implied)]
        if len(keys) > _MOST_KEYS_WITH_DEFAULTS:
            keys = [key for key in keys if values.get(key) != defaults.get(key)]
        shown = {rename(key): values[key] for key in keys if key in values}
        name = label or _method(values)
        labelled.append(Group(rename(_label(rename(name), shown, list(shown)) if shown else name), members))
    return labelled


def _method(values: Values) -> str:
    kind = values["curiosity.kind"]
    name = {"none": "PPO", "icm": "ICM", "rnd": "RND"}.get(kind, kind)
    return f"{name} in a model" if "adapt.model" in values else name


def without_repeats(runs: Iterable[Run]) -> list[Run]:
    """One group's runs by seed. A copy, or an earlier part, of another run is no new evidence."""
    kept: dict[int, list[Run]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: (run.settings.seed, -run.steps)):
        returns, same_seed = run.episodes["return"], kept[run.settings.seed]
        if not any(np.array_equal(other.episodes["return"][: len(returns)], returns) for other in same_seed):
            same_seed.append(run)
    return [run for same_seed in kept.values() for run in same_seed]


def _partition(runs: Iterable[Run], counts: Callable[[str], bool]) -> list[tuple[Values, list[Run]]]:
    parts: dict[frozenset, tuple[Values, list[Run]]] = {}
    for run in runs:
        values = {key: text for key, text in settings_text(run.settings).items() if counts(key)}
        values["env.id"] = run.env_name
        parts.setdefault(frozenset(values.items()), (values, []))[1].append(run)
    return list(parts.values())


def _label(name: str, values: Values, keys: list[str]) -> str:
    details = ", ".join(f"{key}={values[key]}" for key in keys if key in values)
    return f"{name} ({details})" if details else name
