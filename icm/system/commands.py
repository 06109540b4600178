"""Commands for the user to paste."""

import shlex
import sys
from os import get_exec_path
from pathlib import Path

import click


def command_line(*arguments: object) -> str:
    """Spelled the way that they started this one."""
    context = click.get_current_context(silent=True)
    program = (context.find_root().info_name or "icm") if context else f"{installed_program('python')} -m icm"
    if program.endswith(".py"):
        program = f"{installed_program('python')} {shlex.quote(sys.argv[0])}"
    return f"{program} {shlex.join(map(str, arguments))}"


def installed_program(name: str) -> str:
    """`name`, or its path if this Python's programs are not on the PATH, as under `make train`."""
    folder = Path(sys.executable).parent
    if str(folder) in get_exec_path() or not (folder / name).exists():
        return name
    return shlex.quote(str((folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder) / name))
