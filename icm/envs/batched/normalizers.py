"""Running normalisers in a batched simulator, around it or in each of its copies. Their statistics cannot be saved."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym

from icm.errors import InputError

CallCopies = Callable[..., Sequence[Any]]  # a method's name and its arguments, to the answer of each copy


class _UnitVariance:
    """Stands in for NormalizeReward's `return_rms`, so that it divides by exactly 1 whatever its epsilon."""

    @property
    def var(self) -> "_UnitVariance":
        return self

    def __add__(self, epsilon: float) -> float:
        return 1.0

    def update(self, returns: Any) -> None:
        """There is nothing to estimate."""


def layers_of(env: Any) -> list[Any]:
    """Outermost first. Gymnasium's wrappers call the next one `env`, and Stable-Baselines3's `venv`."""
    inner = vars(env).get("venv", vars(env).get("env"))
    return [env, *(layers_of(inner) if hasattr(inner, "num_envs") else ())]


def require_fixed_observations(env: Any, call_copies: CallCopies | None) -> None:
    """Frozen statistics are the factory's own, and come back with it."""
    for layer in layers_of(env):
        is_gymnasiums = isinstance(layer, gym.wrappers.vector.NormalizeObservation) and layer.update_running_mean
        if is_gymnasiums or (vars(layer).get("norm_obs") and vars(layer).get("training")):
            raise _unsaved(type(layer).__name__)
    if call_copies is None or not any(call_copies("has_wrapper_attr", "obs_rms")):
        return
    can_freeze = all(call_copies("has_wrapper_attr", "update_running_mean"))
    if not can_freeze or any(call_copies("get_wrapper_attr", "update_running_mean")):
        raise _unsaved("Each copy's NormalizeObservation")


def let_own_rewards_through(env: Any, call_copies: CallCopies | None) -> None:
    """Returns on a drifting scale cannot be compared. `env.normalize_reward` does the scaling, for learning alone."""
    for layer in layers_of(env):
        if isinstance(layer, gym.wrappers.vector.NormalizeReward):
            vars(layer)["return_rms"] = _UnitVariance()
        elif vars(layer).get("norm_reward"):
            layer.norm_reward = False
    if call_copies:
        call_copies("set_wrapper_attr", "return_rms", _UnitVariance(), force=False)


def _unsaved(name: str) -> InputError:
    return InputError(
        f"{name} keeps running statistics in a batched simulator, where they cannot be saved, so the saved agent "
        "would not work. Leave it out of the factory: icm standardises observations itself."
    )
