"""Saved runs and datasets name this path."""

from icm.envs.tasks.deepsea import DeepSea

__all__ = ["DeepSea"]
