"""A trial is one run of a sweep: what it is given, and what came of it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel

from icm.config import Settings
from icm.config.secret_values import without_secrets
from icm.saving.named_code import Call, named_code

if TYPE_CHECKING:
    import optuna

Metric = Literal["final_return", "average_return"]
PRUNING_POINTS = (0.25, 0.5, 0.75)  # shares of a run


@dataclass(frozen=True)
class Pruning:
    """A copy of the search as it stood when the trial was sent, so that the worker never waits for an answer."""

    candidate: "optuna.Trial"
    metric: Metric


@dataclass(frozen=True)
class Trial:
    name: str  # of its folder
    settings: Settings
    pruning: Pruning | None = None


class Outcome(BaseModel):
    """What trial.json holds."""

    status: Literal["finished", "pruned", "failed"]
    final_return: float | None = None
    average_return: float | None = None
    steps: int | None = None
    seconds: float | None = None
    weights_sha256: str | None = None
    error: str | None = None
    warnings: list[str] = []
    pruning_scores: dict[int, float] = {}  # by index into PRUNING_POINTS
    node: str | None = None
    attempts: int = 1
    code_sha256: str | None = None  # of a factory; earlier releases, also of the modules that the settings name
    modules_sha256: dict[str, str] | None = None  # of each of the user's own modules


def with_seed(settings: Settings, seed: int) -> Settings:
    return settings.model_copy(update={"seed": seed})


def flat_values(settings: Settings) -> dict[str, Any]:
    """Every value by its dotted key, down to each of env.kwargs."""
    return dict(_leaves(settings.model_dump(), ""))


def shown_values(settings: Settings) -> dict[str, Any]:
    return flat_values(without_secrets(settings))


def code_of_sweep(variants: Iterable[Settings]) -> list[Call]:
    """What a sweep is trusted with. It is without arguments, since those are what a sweep varies."""
    names = dict.fromkeys((call.key, call.name) for settings in variants for call in named_code(settings))
    return [Call(key, name, {}) for key, name in names]


def varied_keys(all_settings: Iterable[Settings]) -> list[str]:
    """The keys, other than the seed, that do not have one value throughout."""
    flats = [flat_values(settings) for settings in all_settings]
    keys = dict.fromkeys(key for flat in flats for key in flat if key != "seed")
    return [key for key in keys if len({repr(flat.get(key, ...)) for flat in flats}) > 1]


def naming_keys(variants: Sequence[Settings]) -> list[str]:
    """Enough of those to tell the variants apart. A label stands for whatever is the same wherever it is."""
    by_label: dict[str | None, list[Settings]] = {}
    for settings in variants:
        by_label.setdefault(settings.label, []).append(settings)
    if None in by_label or len(by_label) == 1:
        return varied_keys(variants)
    return ["label", *dict.fromkeys(key for alike in by_label.values() for key in varied_keys(alike))]


def fingerprint(settings: Settings) -> str:
    """Equal for settings that give the same run, however they were spelled or ordered."""
    return repr(sorted(flat_values(settings).items()))


def _leaves(mapping: Mapping[Any, Any], prefix: str) -> Iterable[tuple[str, Any]]:
    for key, value in mapping.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
