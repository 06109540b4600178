"""The ready-made sweep: plain PPO against curiosity, with all else equal."""

import logging
from typing import Any

from icm.config import Settings
from icm.config.settings import CuriositySettings
from icm.config.yaml_text import Document
from icm.sweeps.plan import Plan, require_within_limit
from icm.sweeps.variants import Base, Change

PLAIN, CURIOUS = "PPO", "curiosity"

log = logging.getLogger(__name__)


def against_plain_ppo(settings: Settings, seeds: int) -> Plan:
    """The seeds count up from that of the settings."""
    require_within_limit(2 * seeds, "--seeds")
    base = Base("compare")
    base.merge(Document(settings.model_dump(), "compare"))
    plain: dict[str, Any] = {"kind": "none"}
    if settings.curiosity.extrinsic_weight == 0:
        plain["extrinsic_weight"] = 1  # against pure curiosity, PPO keeps the only reward it has
        log.warning("Plain PPO would have no reward at all, so its side runs with curiosity.extrinsic_weight=1.")
    curious = {"kind": CuriositySettings().kind} if settings.curiosity.kind == "none" else {}
    if curious:
        log.warning(
            "curiosity.kind=none is plain PPO, which is already the baseline, so the other side trains with "
            "curiosity.kind=%s. To train plain PPO alone, use `sweep`.",
            curious["kind"],
        )
    variants = [base.variant([Change("curiosity", changes, "compare")]) for changes in (plain, curious)]
    return Plan(variants, list(range(settings.seed, settings.seed + seeds)))


def group_of(settings: Settings) -> str:
    return PLAIN if settings.curiosity.kind == "none" else CURIOUS
