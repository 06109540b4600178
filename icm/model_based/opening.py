"""From settings to an adapter: the real environment, the model, and a trainer inside the model."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from icm.config import Settings
from icm.config.settings import EnvSettings
from icm.envs.batched.first_copy import FirstCopy
from icm.envs.coordinates import Coordinates, find_coordinates
from icm.envs.faults import closing_env
from icm.envs.making import EnvFactory, make_env
from icm.envs.starts import check_starts
from icm.errors import InputError
from icm.model_based.adapter import Adapter
from icm.model_based.corrections import Corrections
from icm.model_based.learned import LearnedModel
from icm.model_based.real import RealEnv
from icm.model_based.simulated import SimulatedModel
from icm.runs.learner import training_envs


@contextmanager
def open_adapter(settings: Settings, factory: EnvFactory | None) -> Iterator[Adapter]:
    """There is only one real environment, which serves the real episodes and the evaluations alike."""
    env, adapt = settings.env, settings.adapt
    if env.reward_weights:
        raise InputError("adapt compares single rewards. In place of env.reward_weights, sum them in the environment.")
    render_mode = "rgb_array" if settings.evaluation.gif else None
    with ExitStack() as stack:
        task = stack.enter_context(closing_env(make_env(_bare(env, env.id, env.kwargs), factory, render_mode)))
        if isinstance(task.unwrapped, FirstCopy):
            raise InputError(f"adapt takes one real environment, and {env.id} is a batched simulator.")
        model: SimulatedModel | LearnedModel
        if adapt.learned:
            model = LearnedModel(task, env.id, adapt.horizon)
            # It has no simulator to start or to locate.
            inside = env.model_copy(update={"starts": (), "coordinates": ()})
        else:
            build = partial(make_env, _bare(env, str(adapt.model), adapt.model_kwargs))
            replayed_in = stack.enter_context(closing_env(build()))
            model, inside = SimulatedModel(task, replayed_in, build, (env.id, str(adapt.model))), env
        corrections = Corrections(model.layout, adapt, settings.seed)
        envs = stack.enter_context(training_envs(settings, inside, lambda **_: model.corrected(corrections)))

        axes, locate = _places(task, env, model)
        real = RealEnv(task, model.read_state, locate)
        wrapped = stack.enter_context(closing_env(make_env(env, lambda **_: real)))
        check_starts(wrapped, env.starts)
        yield Adapter(settings, envs, model, corrections, real, wrapped, axes)


def _bare(env: EnvSettings, env_id: str, kwargs: dict[str, Any]) -> EnvSettings:
    """Without `env.wrappers`, which go on top of the recording and of the corrections."""
    kept = EnvSettings(max_episode_steps=env.max_episode_steps, adapters=env.adapters)
    return kept.model_copy(update={"id": env_id, "kwargs": kwargs})


def _places(
    task: gym.Env, env: EnvSettings, model: SimulatedModel | LearnedModel
) -> tuple[Coordinates, Callable[[Any, Any], Any]]:
    """Where the report draws a real step: at `env.coordinates`, or else at the state's first two numbers."""
    axes = find_coordinates(task, env)
    # Steps are recorded beneath the wrappers, which may be what a path into obs or info refers to.
    if axes and not (env.wrappers and any(name.startswith(("obs", "info")) for name in env.coordinates)):
        return axes, axes.reader(task)
    names = ("state[0]", "state[1]" if model.layout.state_size > 1 else "")
    return Coordinates(names), lambda obs, info: np.append(model.layout.wrapped(model.read_state(obs)), 0)[:2]
