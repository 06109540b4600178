"""Options that several commands share."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from icm.agents.agent import Agent
    from icm.config import Settings
    from icm.runs.lifecycle import Opener
    from icm.runs.saved import SavedRun

Command = Callable[..., Any]
Flags = Sequence[tuple[str, str, Any]]  # each flag, its setting, and its value or None
PATH = click.Path(path_type=Path, readable=False)


def _stacked(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


trust_option = click.option("--trust", is_flag=True, help="Let someone else's files run the code that they name.")
settings_options = _stacked(
    click.option(
        "--config", metavar="PRESET_OR_FILE", multiple=True, help="A preset, or a YAML or JSON file; they stack."
    ),
    click.option("--env", metavar="ID", help="A registered id, module:RegisteredId or module:callable."),
    click.option("--steps", metavar="N", help="Environment steps, such as 500k or 1e6."),
    click.option("--seed", metavar="N", help="The same seed gives the same run."),
    click.option("--set", "assignments", metavar="KEY=VALUE", multiple=True, help="Any setting; may be repeated."),
    trust_option,
)
out_option = click.option("--out", type=PATH, metavar="DIR", help="The run folder. Default: a new one in runs/.")
_about_the_run = _stacked(
    click.option("--best", is_flag=True, help="Use the best checkpoint rather than the newest."),
    click.option("--env", metavar="ID", help="The environment, in place of the one that the run names."),
    click.option("--set", "assignments", metavar="KEY=VALUE", multiple=True, help="Change the task, or give a secret."),
    trust_option,
)
saved_run_options = _stacked(click.argument("folder", type=PATH, metavar="DIR"), _about_the_run)
player_options = _stacked(
    click.argument("folder", type=PATH, metavar="[DIR]", required=False),
    click.option("--policy", metavar="MODULE:NAME", help="With --env and no DIR: your function, or `random`."),
    _about_the_run,
)
cluster_options = _stacked(
    click.option("--address", metavar="HOST:PORT", help="Step the copies of the environment on this Ray cluster."),
    click.option("--send", type=PATH, multiple=True, help="A file or folder that they need there."),
)
starts_option = click.option("--starts", type=PATH, metavar="FILE", help="A YAML list of {seed, options, state}.")
episode_options = _stacked(
    click.option("--seed", type=click.IntRange(0), default=0, help="Chooses the episodes."),
    click.option("--stochastic", is_flag=True, help="Sample actions as in training, rather than take the likeliest."),
    click.option("--max-steps", type=click.IntRange(1), help="Cut episodes off here. Default: evaluation.max_steps."),
)


def resolve_settings(
    config: tuple[str, ...],
    env: str | None,
    steps: str | None,
    seed: str | None,
    assignments: tuple[str, ...],
    trust: bool = False,
    settings_format: int | None = None,
    flags: Flags = (),
    steps_if_unset: int | None = None,
    only_to_show: bool = False,
    may_end_itself: bool = False,
) -> "Settings":
    from icm.cli.reporting import stdout_to_stderr
    from icm.config import SettingsDraft
    from icm.runs.settling import settle
    from icm.saving.trust import Untrusted

    draft = SettingsDraft(settings_format)
    if steps_if_unset:
        draft.prefer({"total_steps": steps_if_unset})
    for layer in config:
        draft.merge_file(layer)
    for assignment in assignments:
        draft.assign_text(assignment)
    for flag, key, value in (
        ("--env", "env.id", env),
        ("--steps", "total_steps", steps),
        ("--seed", "seed", seed),
        *flags,
    ):
        if value is not None:
            draft.assign(key, value, flag)
    try:
        with stdout_to_stderr():
            return settle(draft, None, trust, may_end_itself)
    except Untrusted:
        if only_to_show:  # its names then go unchecked
            return draft.resolve()
        raise


def open_saved_run(options: dict[str, Any]) -> "SavedRun":
    """It takes the values of `saved_run_options` out of a command's options."""
    from icm.config.loading import read_assignment
    from icm.runs.saved import SavedRun

    changes = dict(map(read_assignment, options.pop("assignments")))
    if env := options.pop("env"):
        changes["env.id"] = env
    return SavedRun(options.pop("folder"), options.pop("best"), options.pop("trust"), changes)


def open_agent(options: dict[str, Any]) -> tuple["Agent", "SavedRun | None"]:
    """It takes the values of `player_options` out of a command's options. A script has no run."""
    from icm.agents.scripts import Script
    from icm.errors import InputError

    name, folder = options.pop("policy"), options["folder"]
    if (name is None) == (folder is None):
        raise InputError("Give a run's folder, or --env and --policy" + (", and not both." if name else "."))
    if name is None:
        run = open_saved_run(options)
        return run.agent(), run
    _, env, assignments, best, trust = map(options.pop, ("folder", "env", "assignments", "best", "trust"))
    if best or options["stochastic"]:
        raise InputError(f"{'--best' if best else '--stochastic'} is for a trained agent, and not for --policy.")
    if env is None:
        raise InputError("--policy needs --env, to say where it plays.")
    return Script(name, resolve_settings((), env, None, None, assignments, trust)), None


def opener_for(address: str | None, send: Sequence[Path]) -> "Opener":
    from icm.api import open_run
    from icm.system.imports import require_extra

    if address is None:
        return open_run
    require_extra("ray", "sweep", "--address")
    from icm.sweeps.remote_envs import open_on_cluster

    return partial(open_on_cluster, address, send)


def require_writable(file: Path) -> None:
    from icm.errors import InputError

    if file.is_dir() or not file.parent.is_dir():
        reason = "it is a folder" if file.is_dir() else f"there is no folder {file.parent}"
        raise InputError(f"Cannot write {file}: {reason}.")
