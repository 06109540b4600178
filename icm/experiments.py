"""`check`, `compare` and `report` as functions. What they return prints as text, and shows itself in a notebook."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from icm.analysis.report import Report, write_report
from icm.api import Config, given_settings
from icm.checking import Findings, check_env
from icm.envs.making import EnvFactory
from icm.errors import InputError
from icm.sweeps.baseline import run_comparison
from icm.system.paths import user_path

Place = str | Path


def check(
    env: str | EnvFactory | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    config: Config = None,
    trust: bool = False,
) -> Findings:
    """Say how an environment will be handled, and list its `faults`. The arguments are those of `train`."""
    return check_env(*given_settings("icm.check", env, None, None, settings, config, trust=trust))


def compare(
    env: str | EnvFactory | None = None,
    steps: int | None = None,
    seeds: int = 10,
    out: Place | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    config: Config = None,
    seed: int | None = None,
    cores: int | None = None,
    address: str | None = None,
    send: Sequence[Place] = (),
    trust: bool = False,
) -> Report:
    """Train plain PPO and curiosity on `seeds` seeds each, from `seed` up, and say whether they can be told apart.

    Called again with the same `out`, it trains only what is missing.
    """
    if not isinstance(seeds, int) or seeds < 1 or (cores is not None and cores < 1):
        raise InputError("seeds says how many runs of each to train. It and cores must be at least 1.")
    from icm.sweeps.folder import settings_format_of

    folder = None if out is None else user_path(out)
    earlier_format = settings_format_of(folder)
    resolved, factory = given_settings("icm.compare", env, steps, seed, settings, config, earlier_format, trust)
    _, study, folder = run_comparison(resolved, factory, seeds, folder, address, cores, [Path(one) for one in send])
    return Report(study, folder)


def report(
    folders: Place | Sequence[Place],
    *more_folders: Place,
    html: Place | None = None,
    figures: Place | None = None,
    table: Place | None = None,
    format: str = "png",
    width: str | float | None = None,
    names: Mapping[str, str] | None = None,
    threshold: float | None = None,
) -> Report:
    """Compare the runs in or beneath the folders. It writes the files that are named, as the command does."""
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(f"threshold must be a finite return, not {threshold}.")
    listed = [folders] if isinstance(folders, str | os.PathLike) else folders
    page, charts, results = (None if place is None else user_path(place) for place in (html, figures, table))
    paths = [user_path(folder) for folder in (*listed, *more_folders)]
    return Report(write_report(paths, page, threshold, charts, format, results, width, names))
