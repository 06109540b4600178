"""Saved runs and datasets name this path."""

from icm.envs.tasks.my_way_home import MyWayHome

__all__ = ["MyWayHome"]
