"""The switches of the default method, and the rules for stopping early. docs/algorithm.md explains them."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from icm.config.section import Section

Auto = Literal["auto"]
CLASSIC_SCALE = 0.01  # what `curiosity.scale: auto` comes to outside of the default method
_DURATION = re.compile(r"(?:(\d+\.?\d*|\.\d+) ?(sec|s|min|m|h|d) ?)", re.IGNORECASE)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


class ExplorationSettings(Section):
    returning: bool | Auto = Field("auto", description="Replay a route to a rare cell, and walk on at random.")
    backward_starts: bool | Auto = Field(
        "auto", description="Begin some of the followers' episodes part of the way along one of the best."
    )
    imitation: bool | Auto = Field("auto", description="Let a policy of its own clone the best episodes.")
    entropy: bool | Auto = Field("auto", description="Add 0.01 to `ppo.entropy_coef`.")
    sharpening: bool | Auto = Field("auto", description="Give PPO fewer, larger minibatches, and a higher rate.")
    hindsight: bool | Auto = Field(
        "auto",
        description="Let the replay critic learn each step for [goals achieved later](algorithm.md#goals).",
    )
    breakthroughs: bool | Auto = Field("auto", description="On a grid, add a bonus for changes that are seldom undone.")
    memory_mb: float = Field(
        256.0, gt=0, le=10**6, description="The most that the stored steps and the archive may take."
    )

    @property
    def switches(self) -> list[bool | str]:
        return [self.returning, self.backward_starts, self.imitation, self.entropy, self.sharpening, self.hindsight]


class ReplaySettings(Section):
    ratio: Annotated[float, Field(ge=0, le=10**4)] | Auto = Field(
        "auto",
        description="Rows that [the replay critic](algorithm.md#the-learners) learns from for each step. 0: off.",
    )


class StopSettings(Section):
    success_rate: float | None = Field(
        None, gt=0, le=1, description="End once the deterministic policy succeeds this often. `--until-solved` is 0.9."
    )
    seconds: float | None = Field(
        None, gt=0, description="End after this long, as in `90`, `10m` or `1h30m`. Each `resume` gets as long again."
    )
    by_itself: bool = Field(
        False,
        description="End [once nothing is gained](algorithm.md#when-to-stop). `train` sets it if it has no budget.",
    )

    @field_validator("seconds", mode="before")
    @classmethod
    def _with_units(cls, value: Any) -> Any:
        """Here `m` is for minutes, not millions."""
        if not isinstance(value, str) or not value.strip() or _DURATION.sub("", value.strip()):
            return value
        return sum(float(number) * _SECONDS[unit[0].lower()] for number, unit in _DURATION.findall(value))
