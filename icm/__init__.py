"""Curiosity-driven PPO. The public API is `__all__`, `icm.storage.RolloutStorage` and `icm.sb3.CuriosityCallback`."""

import importlib
from typing import TYPE_CHECKING, Any

from icm.errors import IcmError, InputError, RunError

if TYPE_CHECKING:
    from icm.api import Agent, Evaluation, Trajectory, Update, evaluate, load, resume, rollouts, train
    from icm.experiments import check, compare, report
    from icm.standalone.intrinsic_reward import IntrinsicReward

__version__ = "0.1.0"
__all__ = [
    "Agent",
    "Evaluation",
    "IcmError",
    "InputError",
    "IntrinsicReward",
    "RunError",
    "Trajectory",
    "Update",
    "check",
    "compare",
    "evaluate",
    "load",
    "report",
    "resume",
    "rollouts",
    "train",
]
_HOMES = {"IntrinsicReward": "standalone.intrinsic_reward"} | dict.fromkeys(
    ("check", "compare", "report"), "experiments"
)


def __getattr__(name: str) -> Any:
    # On first use, so that `--help` and environment workers do not wait for torch.
    if name in __all__:
        return getattr(importlib.import_module(f"icm.{_HOMES.get(name, 'api')}"), name)
    if name in ("sb3", "storage"):
        return importlib.import_module(f"icm.{name}")
    raise AttributeError(f"module 'icm' has no attribute {name!r}")
