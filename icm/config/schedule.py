"""Values that change over a run, all in one form: a list, spread evenly from the first step to the last."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from icm.config.section import Section

Amounts = tuple[Annotated[float, Field(ge=0)], ...]


class ScheduleSettings(Section):
    entropy: Amounts = Field(
        (), description="[Values over the run](curiosity.md#schedules), as in `[0.01, 0]`, for `ppo.entropy_coef`."
    )
    clip: Amounts = Field((), description="The same for `ppo.clip`.")
    bonus: Amounts = Field(
        (), description="The same for `curiosity.scale`, in place of `decay` and an `auto` `yields`."
    )


def value_at(values: Sequence[float], progress: float) -> float:
    """On the straight line between two neighbours. `progress` is the share of the run that is done."""
    place = min(progress, 1.0) * (len(values) - 1)
    before = int(place)
    after = min(before + 1, len(values) - 1)
    return values[before] + (place - before) * (values[after] - values[before])
