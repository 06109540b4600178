"""Building one environment, with the user's arguments and wrappers."""

import copy
import inspect
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from icm.config.secret_values import require_supplied
from icm.config.settings import Component, EnvSettings
from icm.envs.batched.first_copy import FirstCopy
from icm.envs.families.adapters import adapted
from icm.envs.families.atari import quicken_reset
from icm.envs.families.minigrid_view import quicken_view
from icm.envs.faults import ENV_FAILURES, close_env, env_error
from icm.envs.footprints import with_footprints
from icm.envs.foreign import is_batched, remedy_for
from icm.envs.own_reward import with_own_reward
from icm.envs.registry import find_env
from icm.envs.rewards import with_single_reward
from icm.envs.step_limit import AgentStepLimit
from icm.errors import IcmError, InputError, did_you_mean, one_line, users_frames
from icm.system.imports import import_callable

EnvFactory = Callable[..., gym.Env]
UNNAMED_FACTORY = "<factory>"  # the saved id of an environment that no import path leads to


def factory_id(factory: EnvFactory) -> str:
    """The import path by which a later process can find the factory, if there is one."""
    module, name = getattr(factory, "__module__", "__main__"), getattr(factory, "__qualname__", "<")
    importable = module != "__main__" and "<" not in name and not inspect.ismethod(factory)
    return f"{module}:{name}" if importable else UNNAMED_FACTORY


def make_env(settings: EnvSettings, factory: EnvFactory | None = None, render_mode: str | None = None) -> gym.Env:
    require_supplied(settings.kwargs, "env.kwargs")
    for wrapper in settings.wrappers:
        require_supplied(wrapper.kwargs, "env.wrappers")
    env = _build_task(settings, factory or find_task(settings.id)[1], render_mode)
    try:
        quicken_view(env)
        quicken_reset(env)
        env = adapted(env, settings.adapters)
        for wrapper in settings.wrappers:
            env = _build(f"The wrapper {wrapper.id}", find_wrapper(wrapper), env, **copy.deepcopy(wrapper.kwargs))
        if settings.wrappers and settings.max_episode_steps and settings.adapters:
            env = AgentStepLimit(env, settings.max_episode_steps)
        if settings.footprints and not isinstance(env.unwrapped, FirstCopy):
            env = with_footprints(env)
        if settings.adapters and not settings.reward_weights:
            env = with_own_reward(env)
        return with_single_reward(env, settings)
    except BaseException:
        close_env(env)
        raise


def _build_task(settings: EnvSettings, source: EnvSpec | Callable[..., Any], render_mode: str | None) -> gym.Env:
    kwargs = copy.deepcopy(settings.kwargs)
    if render_mode and (isinstance(source, EnvSpec) or _takes_render_mode(source)):
        kwargs["render_mode"] = render_mode
    if not isinstance(source, EnvSpec):
        env = _build(f"The environment {settings.id}", partial(_single, source, settings), **kwargs)
        return gym.wrappers.TimeLimit(env, settings.max_episode_steps) if settings.max_episode_steps else env
    # Our own checks run at every step, and `check` runs the rest.
    kwargs = {"max_episode_steps": settings.max_episode_steps, "disable_env_checker": True} | kwargs
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(is out of date|not in the possible render_modes)")
        return _build(f"The environment {settings.id}", gym.make, replace(source, order_enforce=False), **kwargs)


def _single(factory: Callable[..., Any], settings: EnvSettings, /, **kwargs: Any) -> Any:
    env = factory(**kwargs)
    if not is_batched(env):
        return env
    with ExitStack() as on_failure:
        on_failure.callback(close_env, env)
        first = FirstCopy(env, settings)
        on_failure.pop_all()
    return first


def _takes_render_mode(build: Callable[..., Any]) -> bool:
    return any(p.name == "render_mode" or p.kind is p.VAR_KEYWORD for p in inspect.signature(build).parameters.values())


def find_task(env_id: str) -> tuple[str, EnvSpec | Callable[..., Any]]:
    if env_id == UNNAMED_FACTORY:
        raise InputError(
            "This run's environment came from a Python factory that cannot be imported. "
            "Pass it again in Python, as `env=factory` to icm.resume or icm.evaluate."
        )
    return find_env(env_id)


def find_wrapper(wrapper: Component) -> Any:
    if ":" in wrapper.id or "." in wrapper.id:
        return import_callable(wrapper.id)
    if not callable(getattr(gym.wrappers, wrapper.id, None)):
        hint = did_you_mean(wrapper.id, gym.wrappers.__all__) or " Write your own as module:Class."
        raise InputError(f"Gymnasium has no wrapper '{wrapper.id}'.{hint}")
    return getattr(gym.wrappers, wrapper.id)


def _build(what: str, builder: Callable[..., Any], /, *args: Any, **kwargs: Any) -> gym.Env:
    try:
        env = builder(*args, **kwargs)
    except IcmError:
        raise
    except (TypeError, ValueError, AssertionError, gym.error.Error) as error:  # how arguments are refused
        reason = one_line(error).partition(" was raised from the environment creator")[0]
        raise InputError(f"{what} could not be built: {reason}", users_frames(error)) from error
    except ENV_FAILURES as error:
        raise env_error(error, "while being built") from error
    if not isinstance(env, gym.Env):
        if callable(getattr(env, "close", None)):
            close_env(env)
        advice = remedy_for(env) or "Return the environment from your factory."
        raise InputError(f"{what} is a {type(env).__name__}, not a gymnasium.Env. {advice}")
    return env
