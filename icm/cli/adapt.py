from functools import partial
from pathlib import Path
from typing import Any

import click

from icm.cli.options import out_option, resolve_settings, settings_options
from icm.errors import InputError
from icm.system.paths import user_path


@click.command()
@settings_options
@out_option
def adapt(out: Path | None, **options: Any) -> None:
    """Train inside an imperfect model, with few real steps.

    --env is the real environment, adapt.model is the model, and --steps counts the model's steps.
    Try --config icy-grid.
    """
    settings = resolve_settings(**options)
    if settings.adapt.model is None:
        raise InputError(
            "adapt needs a model: --set adapt.model=ID for a second environment, or --set adapt.model=learned. "
            "For an example, try --config icy-grid."
        )
    from icm.api import start_run
    from icm.cli.progress import run_with_display

    run_with_display(partial(start_run, settings, out and user_path(out), None))
