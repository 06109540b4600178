"""The Python API. docs/python.md shows it in use."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym

from icm.agents.agent import Agent
from icm.agents.evaluation import Evaluation, Player, open_player
from icm.agents.trajectories import Trajectory, record_episode
from icm.analysis.account import account_lines, record_account
from icm.analysis.runs import read_runs
from icm.config import Settings, SettingsDraft
from icm.config.starts import read_start, read_starts
from icm.config.yaml_text import Document
from icm.envs.foreign import remedy_for
from icm.envs.making import EnvFactory, factory_id
from icm.envs.starts import check_starts
from icm.errors import InputError
from icm.rollout.updates import Update
from icm.runs import lifecycle
from icm.runs.learner import Learner, open_learner
from icm.runs.lifecycle import Callback
from icm.runs.saved import SavedRun
from icm.runs.settling import settle
from icm.runs.status import Status
from icm.system.notebooks import NotebookBar, in_notebook
from icm.system.paths import user_path

__all__ = ["Agent", "Evaluation", "Trajectory", "Update", "evaluate", "load", "resume", "rollouts", "train"]

Config = str | Path | Sequence[str | Path] | None  # presets or files
SECONDS_BETWEEN_BARS = 0.5


def open_run(settings: Settings, factory: EnvFactory | None) -> AbstractContextManager[Learner]:
    if settings.adapt.model is None:
        return open_learner(settings, factory)
    from icm.model_based.opening import open_adapter

    return open_adapter(settings, factory)


def _accounted(
    run: Callable[..., Agent],
    *arguments: Any,
    home: Path | None = None,
    opener: lifecycle.Opener = open_run,
    **options: Any,
) -> Agent:
    """`home` is where the run's folder will be moved to."""
    agent = run(opener, *arguments, **options)
    record_account(agent.folder, home)
    return agent


start_run, resume_run = partial(_accounted, lifecycle.start_run), partial(_accounted, lifecycle.resume_run)


def train(
    env: str | EnvFactory | None = None,
    steps: int | None = None,
    seed: int | None = None,
    out: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    config: Config = None,
    callback: Callback | None = None,
    trust: bool = False,
) -> Agent:
    """Train, and return the agent. Defaults, then `config` (presets or files), `settings`, and the arguments.

    `env` is an id, or a function that returns a new environment. `settings` takes nested or dotted keys.
    `callback` gets an `Update` after each one, and stops the run by returning False.
    `trust` is for a `config` that someone else's run wrote.
    """
    resolved, factory = given_settings(
        "icm.train", env, steps, seed, settings, config, trust=trust, may_end_itself=True
    )
    return _shown(partial(start_run, resolved, None if out is None else user_path(out), factory), callback)


def given_settings(
    caller: str,
    env: str | EnvFactory | None,
    steps: int | None,
    seed: int | None,
    settings: Mapping[str, Any] | None,
    config: Config,
    settings_format: int | None = None,
    trust: bool = False,
    may_end_itself: bool = False,
) -> tuple[Settings, EnvFactory | None]:
    factory = None if isinstance(env, str) else _factory(env)
    draft = SettingsDraft(settings_format)
    for layer in [config] if isinstance(config, str | os.PathLike) else config or ():
        draft.merge_file(layer)
    draft.merge(Document(settings, "settings"))
    arguments = {"env.id": factory_id(factory) if factory else env, "total_steps": steps, "seed": seed}
    for key, value in arguments.items():
        if value is not None:
            draft.assign(key, value, caller)
    return settle(draft, factory, trust, may_end_itself), factory


def _shown(run: Callable[..., Agent], callback: Callback | None) -> Agent:
    """With a progress bar in a notebook, and silently elsewhere."""
    if not in_notebook():
        return run(callback)
    bar = NotebookBar("Starting")
    statuses: list[Status] = []

    def show(update: Update) -> bool | None:
        if statuses[0].is_due(update, SECONDS_BETWEEN_BARS):
            bar.show(statuses[0].line(update), statuses[0].share(update))
        return callback(update) if callback else None

    agent = run(show, lambda _, learner: statuses.append(Status(learner)))
    last = statuses[0].last
    result = statuses[0].result(last) if last else "Nothing was left to train."
    for saved in read_runs([agent.folder])[0]:
        result += "".join(f" {heading}: {line}" for heading, line in account_lines(saved).items())
    bar.show(f"{result} The run is in {agent.folder}", statuses[0].share(last) if last else 1.0)
    return agent


def resume(
    folder: str | Path,
    steps: int | None = None,
    *,
    env: EnvFactory | None = None,
    callback: Callback | None = None,
    trust: bool = False,
) -> Agent:
    """Continue a run, to `steps` in all if given. `env` is for a run whose factory cannot be imported."""
    return _shown(partial(resume_run, folder, steps, _factory(env), trust=trust), callback)


def load(
    folder: str | Path, *, best: bool = False, trust: bool = False, settings: Mapping[str, Any] | None = None
) -> Agent:
    """The agent of an agent file, or of a run's newest whole checkpoint or its best. It needs no environment.

    `trust` lets someone else's run the code that it names. `settings` change its task, or supply a secret.
    """
    return SavedRun(folder, best, trust, settings).agent()


def evaluate(
    agent: Agent | str | Path,
    episodes: int = 20,
    *,
    env: EnvFactory | None = None,
    seed: int = 0,
    stochastic: bool = False,
    max_steps: int | None = None,
    starts: str | Path | Sequence[Any] | None = None,
    trust: bool = False,
) -> Evaluation:
    """Play whole episodes with an agent or a run folder, in its own environment or in one from `env`.

    `starts` is a starts file or its list. One episode is played from each, in place of `episodes`.
    """
    if episodes < 1 or seed < 0 or (max_steps is not None and max_steps < 1):
        raise InputError("episodes and max_steps must be at least 1, and seed at least 0.")
    given = () if starts is None else read_starts(starts)
    with _playing(agent, env, trust, seed=seed, stochastic=stochastic, max_steps=max_steps) as player:
        check_starts(player.env, given)
        return player.evaluate_fresh_copy(episodes, given)


def rollouts(
    agent: Agent | str | Path,
    state: Any,
    count: int = 1,
    length: int = 100,
    *,
    options: Mapping[str, Any] | None = None,
    env: EnvFactory | None = None,
    seed: int = 0,
    stochastic: bool = False,
    trust: bool = False,
) -> list[Trajectory]:
    """Play `count` times from a simulator state, each for `length` steps or until the episode ends.

    `options` go to `reset`, before the state is set. A state of None leaves the start to the environment.
    """
    if count < 1 or length < 1 or seed < 0:
        raise InputError("count and length must be at least 1, and seed at least 0.")
    start = read_start({"options": options, "state": state}, "icm.rollouts")
    with _playing(agent, env, trust, seed=seed, stochastic=stochastic, max_steps=length) as player:
        check_starts(player.env, [start])
        return [record_episode(player, episode, start)[0] for episode in range(count)]


@contextmanager
def _playing(agent: Agent | str | Path, env: EnvFactory | None, trust: bool, **options: Any) -> Iterator[Player]:
    agent = agent if isinstance(agent, Agent) else load(agent, trust=trust)
    with open_player(agent, _factory(env), trust=trust, **options) as player:
        yield player


def _factory(env: Any) -> EnvFactory | None:
    if env is not None and (isinstance(env, gym.Env) or not callable(env)):
        raise InputError(
            "env must be a function that returns a new environment, such as `lambda: MyEnv()`, "
            f"not {' '.join(repr(env).split()):.80}. {remedy_for(env) or ''}".strip()
        )
    return env
