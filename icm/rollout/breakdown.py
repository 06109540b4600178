"""Figures of why episodes ended, and of what they were made of."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from icm.envs.stepping.endings import kind_of_ending
from icm.envs.stepping.routes import Ending

MAX_REASONS = 32  # each is a column for the rest of the run, so later ones share one


class Breakdown:
    """It remembers the reasons met so far, so that one which stops occurring is logged as 0."""

    def __init__(self) -> None:
        self.reasons: list[str] = []

    def figures(self, endings: Sequence[Ending]) -> dict[str, float]:
        numbers = defaultdict(list)
        for ending in endings:
            for name, value in ending.details.items():
                if not isinstance(value, str):
                    numbers[name].append(value)
        figures = {name: fmean(values) for name, values in numbers.items()}
        kinds = Counter(kind_of_ending(ending.success, not ending.truncated) for ending in endings)
        usual = ("success", "failure") if any(ending.success is not None for ending in endings) else ("terminated",)
        figures |= {f"ending/{kind}": kinds[kind] / len(endings) for kind in (*usual, "time_limit", *kinds) if endings}
        if endings and (self.reasons or any("end_reason" in ending.details for ending in endings)):
            counts = Counter(map(self._reason, endings))
            figures |= {f"end_reason/{reason}": counts[reason] / len(endings) for reason in self.reasons}
        return figures

    def _reason(self, ending: Ending) -> str:
        reason = ending.reason
        if reason not in self.reasons:
            reason = reason if len(self.reasons) < MAX_REASONS else "other"
            self.reasons += [] if reason in self.reasons else [reason]
        return reason

    def state_dict(self) -> dict[str, Any]:
        return {"reasons": list(self.reasons)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.reasons = list(state["reasons"])
