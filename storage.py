"""The rollout storage, importable from the top of a checkout."""

from icm.storage import RolloutStorage

__all__ = ["RolloutStorage"]
