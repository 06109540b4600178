"""Reading how an episode ended: its two flags, and whether it succeeded."""

from typing import Any

import numpy as np

from icm.config.settings import EnvSettings
from icm.errors import EnvError

SUCCESS_KEYS = ("is_success", "success")
_FLAG_TYPES = (bool, np.bool_, int)


def read_flag(flag: Any, name: str) -> bool:
    """A list or a mapping of flags would otherwise count as true at every step."""
    if type(flag) in _FLAG_TYPES:
        return bool(flag)
    if isinstance(flag, dict) and flag:
        raise EnvError(f"The environment's `{name}` is a mapping, as for several agents. Return one flag.")
    shape = np.shape(flag)
    if np.prod(shape) != 1:
        raise EnvError(f"The environment's `{name}` has shape {tuple(shape)}. Return one flag, such as any({name}).")
    return bool(np.any(flag) if isinstance(flag, list | tuple) else flag)


def kind_of_ending(success: bool | None, terminated: bool) -> str:
    """Where the task defines no success, an ending of its own may be good or bad."""
    if success:
        return "success"
    return "time_limit" if not terminated else "terminated" if success is None else "failure"


def _holds(value: Any) -> bool:
    return bool(value) if isinstance(value, float | int | np.generic) else bool(np.all(value))


class SuccessWatch:
    """Gymnasium-Robotics and SB3 read `is_success` at the last step. Meta-World counts `success` at any step.

    Once a task has shown a flag, an episode without one has failed, unless `env.success_return` is there to judge it.
    """

    def __init__(self, settings: EnvSettings) -> None:
        self._at_any_step = {"auto": ("success",), "any": SUCCESS_KEYS, "last": ()}[settings.success_at]
        self._success_return = settings.success_return
        self._so_far: dict[str, bool] = {}
        self.has_seen_flag = False

    def clear(self) -> None:
        self._so_far.clear()

    def note(self, info: dict[str, Any]) -> None:
        if not self.has_seen_flag and not info.keys().isdisjoint(SUCCESS_KEYS):
            self.has_seen_flag = any(info.get(key) is not None for key in SUCCESS_KEYS)
        for key in self._at_any_step:
            if info.get(key) is not None and not self._so_far.get(key):
                self._so_far[key] = _holds(info[key])

    def result(self, last_info: dict[str, Any], episode_return: float) -> bool | None:
        """None where the task defines no success."""
        for key in SUCCESS_KEYS:
            if key in self._so_far:
                return self._so_far[key]
            if last_info.get(key) is not None:
                return _holds(last_info[key])
        if self._success_return is not None:
            return episode_return >= self._success_return
        return False if self.has_seen_flag else None
