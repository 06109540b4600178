"""What a sweep is to do, once its file has been read and checked."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

from pydantic import Field

from icm.config import Settings
from icm.config.section import Section
from icm.envs.making import EnvFactory
from icm.errors import InputError
from icm.sweeps.trials import Metric
from icm.sweeps.variants import Base, Change

MAX_TRIALS = 10_000
FIRST_FRESH_SEED = 1000


class Range(Section):
    low: float
    high: float
    log: bool = False


class SearchOptions(Section):
    candidates: int = Field(20, ge=1)
    metric: Metric = "final_return"
    prune: bool = True
    confirm_seeds: int = Field(5, ge=1)


@dataclass(frozen=True)
class Dimension:
    """One setting of a search: a range of numbers, or choices."""

    origin: str
    choices: tuple[Any, ...] = ()
    range: Range | None = None
    whole: bool = False  # whether the range holds whole numbers only

    def extremes(self) -> list[Any]:
        """As points, which hold the index of a choice because Optuna takes no list or mapping."""
        if self.range is None:
            return list(range(len(self.choices)))
        return [int(bound) if self.whole else bound for bound in (self.range.low, self.range.high)]

    def rounded(self, point: Any) -> Any:
        """To three digits that matter, so that the winner's settings can be read and typed."""
        if self.range is None or self.whole or point == 0:
            return point
        low, high = self.range.low, self.range.high
        places = 2 - math.floor(math.log10(min(abs(point), high - low)))
        return min(max(round(point, places), low), high)


@dataclass(frozen=True)
class Search:
    base: Base
    space: dict[str, Dimension]
    options: SearchOptions

    def settings_at(self, point: Mapping[str, Any]) -> Settings:
        return self.base.variant(
            Change(key, point[key] if dimension.range else dimension.choices[point[key]], dimension.origin)
            for key, dimension in self.space.items()
        )


@dataclass(frozen=True)
class Plan:
    variants: list[Settings]  # a grid's combinations, or the corners of a search's space
    seeds: list[int]
    search: Search | None = None
    factory: EnvFactory | None = None  # of an environment that no import path leads to

    def fresh_seeds(self) -> list[int]:
        unused = (seed for seed in count(FIRST_FRESH_SEED) if seed not in self.seeds)
        return list(islice(unused, self.search.options.confirm_seeds if self.search else 0))


def require_within_limit(trials: int, origin: str) -> None:
    if trials > MAX_TRIALS:
        raise InputError(f"{origin}: that makes {trials:,} trials, and the limit is {MAX_TRIALS:,}. Split the sweep.")
