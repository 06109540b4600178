"""Paths as users type them."""

import os
from pathlib import Path


def user_path(name: str | Path) -> Path:
    """With `~` expanded. Unlike Path.expanduser, it leaves an unknown `~name` alone, as a shell does."""
    return Path(os.path.expanduser(name))  # noqa: PTH111
