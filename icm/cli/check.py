from typing import Any

import click

from icm.cli.options import resolve_settings, settings_options
from icm.cli.reporting import stdout_to_stderr
from icm.errors import InputError


@click.command()
@settings_options
def check(**options: Any) -> None:
    """Say how an environment will be handled, and find its faults."""
    settings = resolve_settings(**options)
    from icm.checking import check_env

    with stdout_to_stderr():
        findings = check_env(settings)
    click.echo(findings)
    if findings.faults:
        raise InputError(f"Found {len(findings.faults)} fault(s), listed above.")
