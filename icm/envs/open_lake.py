"""Saved runs and datasets name this path."""

from icm.envs.tasks.open_lake import open_lake

__all__ = ["open_lake"]
