"""A real package, or the `tests` that a dependency installs would hide this one."""
