"""The ready-made sweep: plain PPO against curiosity, with all else equal."""

from typing import Any

from icm.config import Settings
from icm.config.settings import CuriositySettings
from icm.config.yaml_text import Document
from icm.sweeps.plan import Plan, require_within_limit
from icm.sweeps.variants import Base, Change

PLAIN, CURIOUS = "PPO", "curiosity"


def against_plain_ppo(settings: Settings, seeds: int) -> Plan:
    """The seeds count up from that of the settings."""
    require_within_limit(2 * seeds, "--seeds")
    base = Base("compare")
    base.merge(Document(settings.model_dump(), "compare"))
    plain: dict[str, Any] = {"kind": "none"}
    if settings.curiosity.extrinsic_weight == 0:
        plain["extrinsic_weight"] = 1  # against pure curiosity, PPO keeps the only reward it has
    curious = {"kind": CuriositySettings().kind} if settings.curiosity.kind == "none" else {}
    variants = [base.variant([Change("curiosity", changes, "compare")]) for changes in (plain, curious)]
    return Plan(variants, list(range(settings.seed, settings.seed + seeds)))


def group_of(settings: Settings) -> str:
    return PLAIN if settings.curiosity.kind == "none" else CURIOUS
