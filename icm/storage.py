"""The public home of the storage."""

from icm.rollout.storage import RolloutStorage

__all__ = ["RolloutStorage"]
