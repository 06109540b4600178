"""Saved runs and datasets name this path."""

from icm.envs.tasks.icy_grid import IcyGrid

__all__ = ["IcyGrid"]
