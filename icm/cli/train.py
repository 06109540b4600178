from functools import partial
from pathlib import Path
from typing import Any

import click

from icm.cli.options import out_option, resolve_settings, settings_options
from icm.system.paths import user_path


@click.command()
@settings_options
@out_option
def train(out: Path | None, **options: Any) -> None:
    """Train an agent.

    Defaults, then --config, then flags. With no options it solves MountainCar-v0.
    """
    settings = resolve_settings(**options)
    from icm.api import start_run
    from icm.cli.progress import run_with_display

    run_with_display(partial(start_run, settings, out and user_path(out), None))
