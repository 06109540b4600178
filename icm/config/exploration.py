"""The switches of the recipe for sparse tasks, and the rules for stopping early. docs/recipe.md explains them."""

import re
from typing import Any, Literal

from pydantic import Field, field_validator

from icm.config.section import Section

Auto = Literal["auto"]
DENSE_SCALE, SPARSE_SCALE = 0.01, 0.1  # what `curiosity.scale: auto` comes to
_DURATION = re.compile(r"(?:(\d+\.?\d*|\.\d+) ?(sec|s|min|m|h|d) ?)", re.IGNORECASE)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


class ExplorationSettings(Section):
    returning: bool | Auto = Field("auto", description="Replay a route to a rare cell, and walk on at random.")
    backward_starts: bool | Auto = Field("auto", description="Begin some episodes part of the way along a success.")
    imitation: bool | Auto = Field("auto", description="Imitate the best episodes.")
    entropy: bool | Auto = Field("auto", description="Add to `ppo.entropy_coef` on a sparse task.")
    sharpening: bool | Auto = Field("auto", description="Train until the deterministic policy succeeds too.")
    hindsight: bool | Auto = Field("auto", description="Imitate each step for the goals that it would have served.")
    breakthroughs: bool = Field(
        False, description="On a grid's changing levels, pay for changes that are seldom undone."
    )
    memory_mb: float = Field(64.0, gt=0, le=10**6, description="The most that the archive and kept episodes may take.")


class StopSettings(Section):
    success_rate: float | None = Field(
        None, gt=0, le=1, description="End once the deterministic policy succeeds this often. `--until-solved` is 0.9."
    )
    seconds: float | None = Field(
        None, gt=0, description="End after this long, as in `90`, `10m` or `1h30m`. Each `resume` gets as long again."
    )

    @field_validator("seconds", mode="before")
    @classmethod
    def _with_units(cls, value: Any) -> Any:
        """Here `m` is for minutes, not millions."""
        if not isinstance(value, str) or not value.strip() or _DURATION.sub("", value.strip()):
            return value
        return sum(float(number) * _SECONDS[unit[0].lower()] for number, unit in _DURATION.findall(value))
