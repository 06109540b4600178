"""The ready-made sweep: plain PPO against curiosity, with all else equal."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from icm.analysis.comparison import Comparison, compare_groups
from icm.analysis.report import write_report
from icm.analysis.study import Study
from icm.config import Settings
from icm.config.settings import CuriositySettings
from icm.config.yaml_text import Document
from icm.envs.making import UNNAMED_FACTORY, EnvFactory
from icm.saving.folder import create_folder
from icm.sweeps.plan import Plan, require_within_limit
from icm.sweeps.running import require_no_failure, run_sweep
from icm.sweeps.variants import Base, Change
from icm.system.imports import require_extra

PLAIN, CURIOUS = "PPO", "curiosity"
REPORT = "report.html"

log = logging.getLogger(__name__)


def run_comparison(
    settings: Settings,
    factory: EnvFactory | None,
    seeds: int,
    out: Path | None,
    address: str | None,
    cores: int | None,
    send: Sequence[Path],
) -> tuple[Comparison, Study, Path]:
    """Train whatever `out` lacks, and write the report there."""
    require_extra("ray", "sweep", "`compare`")
    require_extra("plotly", "report", "`compare`")
    plan = against_plain_ppo(settings, seeds, factory if settings.env.id == UNNAMED_FACTORY else None)
    out = out or create_folder(None, settings)
    results = run_sweep(plan, out, address, cores, send)
    require_no_failure(results, out)  # a verdict on the survivors alone would flatter whichever side fails more
    groups: dict[str, list[Path]] = {PLAIN: [], CURIOUS: []}
    for name, run in sorted(results.trials.items()):
        groups[group_of(run.settings)].append(out / name)
    return compare_groups(groups), write_report([*groups[PLAIN], *groups[CURIOUS]], out / REPORT), out


def against_plain_ppo(settings: Settings, seeds: int, factory: EnvFactory | None = None) -> Plan:
    """The seeds count up from that of the settings."""
    require_within_limit(2 * seeds, "--seeds")
    base = Base("compare", is_checked=factory is not None)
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
    variants[0] = variants[0].model_copy(update={"label": None})  # which names the other side
    return Plan(variants, list(range(settings.seed, settings.seed + seeds)), factory=factory)


def group_of(settings: Settings) -> str:
    return PLAIN if settings.curiosity.kind == "none" else CURIOUS
