"""A function of the user's, or random play, in an agent's place."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from icm.agents.agent import Agent, Choice
from icm.config import Settings
from icm.envs.faults import ENV_FAILURES
from icm.envs.spaces.actions import ActionLayout
from icm.envs.spaces.batches import BadBatch, as_array, encode_actions
from icm.envs.spaces.spaces import Spaces
from icm.envs.spaces.trees import assemble, pick
from icm.envs.stepping.probing import spaces_after_reset
from icm.errors import InputError, RunError, one_line, users_frames
from icm.system.imports import import_callable

RANDOM = "random"
ROUNDING = 1e-6  # of a bound, by which a float64 action may pass it


class Script(Agent):
    """It is only for a `Player`, and has spaces once that has an environment."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self._function = name, None if name == RANDOM else import_callable(name)
        self._env, self._max_steps, self._threads = settings.env, settings.evaluation.max_steps, 1
        self._saw_masks, self._saw_success, self._carried_state = True, False, None
        self._require_trust = lambda keys, trust: None

    @property
    def _spaces(self) -> Spaces:
        return self._own_spaces

    def _meet(self, env: gym.Env) -> None:
        self._own_spaces = spaces_after_reset(env, self._env)

    def _begin(self, env: gym.Env, seed: int, stochastic: bool) -> "_ScriptRunner":
        function = self._function and _bound(self._function, env.unwrapped)
        return _ScriptRunner(self.name, function, self._spaces.actions, np.random.default_rng(seed))

    def _described(self, stochastic: bool) -> str:
        return "random actions" if self._function is None else f"the script {self.name}"


def _bound(function: Callable[..., Any], task: gym.Env) -> Callable[..., Any]:
    """A method of the environment's own class gets the environment as `self`."""
    own = inspect.getattr_static(type(task), getattr(function, "__name__", ""), None)
    return partial(function, task) if own is function else function


class _ScriptRunner:
    def __init__(
        self, name: str, function: Callable[..., Any] | None, layout: ActionLayout, rng: np.random.Generator
    ) -> None:
        self._name, self._function, self._layout, self._rng = name, function, layout, rng
        self._steps = 0

    def observe(self, obs: Any) -> Any:
        return obs

    def choose(self, obs: Any, mask: np.ndarray | None) -> Choice:
        self._steps += 1
        if self._function is None:
            return self._layout.decode(self._layout.random_row(self._rng, mask)), None
        try:
            action = self._function(obs)
        except ENV_FAILURES as error:
            message = f"The policy {self._name} failed in step {self._steps} with {one_line(error)}"
            raise RunError(message, users_frames(error)) from error
        try:
            row = encode_actions(self._layout, action, ())[0]
            checked = self._within_bounds(action, self._layout.decode(row))
        except BadBatch as error:
            raise self._refusal(action, f"its {error}. The action space is {self._layout.description}") from None
        if self._layout.choices and not self._layout.permits(mask, row):
            raise self._refusal(action, "the action mask forbids it")
        return checked, None

    def _within_bounds(self, action: Any, decoded: Any) -> Any:
        """In the space's own types, and with the script's own values, which a row would round."""
        parts = []
        for leaf in self._layout.leaves:
            part = pick(decoded, leaf.path)
            if isinstance(space := leaf.space, gym.spaces.Box):
                given = as_array(pick(action, leaf.path)).reshape(space.shape)
                part = given.clip(space.low, space.high).astype(space.dtype)
                if not np.allclose(given, part, rtol=ROUNDING):
                    raise BadBatch(f"action '{leaf.name}' lies outside the space")
            parts.append(part)
        return assemble(self._layout.space, iter(parts))

    def _refusal(self, action: Any, reason: str) -> InputError:
        shown = " ".join(repr(action).split())
        return InputError(f"In step {self._steps}, the policy {self._name} returned {shown:.80}, but {reason}.")
