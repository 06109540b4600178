from pathlib import Path
from typing import Any

import click

from icm.cli.options import out_option, resolve_settings, settings_options


@click.command()
@settings_options
@out_option
@click.option("--list", "list_presets", is_flag=True, help="List the presets instead.")
def config(out: Path | None, list_presets: bool, **options: Any) -> None:
    """Print the settings that `train` would use, as YAML."""
    from icm.config import settings_to_yaml
    from icm.config.presets import preset_summary, presets
    from icm.config.secret_values import without_secrets

    if list_presets:
        width = max(map(len, presets()))
        for name, file in presets().items():
            click.echo(f"{name:{width}}  {preset_summary(file)}")
    else:
        settings = resolve_settings(**options, only_to_show=True)
        click.echo(settings_to_yaml(without_secrets(settings)), nl=False)
