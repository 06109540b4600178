"""The user's own names for what a report shows: variants, settings, tasks, charts and axes."""

from collections.abc import Mapping

from icm.errors import InputError, did_you_mean


class Names:
    def __init__(self, given: Mapping[str, str] | None = None) -> None:
        self._given = {str(old).strip(): str(new) for old, new in (given or {}).items()}
        self._shown: dict[str, None] = {}

    def __call__(self, text: str) -> str:
        self._shown[text] = None
        return self._given.get(text, text)

    def require_all_used(self) -> None:
        for old in self._given.keys() - self._shown.keys():
            hint = did_you_mean(old, self._shown) or f" It has: {'; '.join(list(self._shown)[:12])}."
            raise InputError(f"Nothing in the report is called '{old[:80]}'.{hint}")
