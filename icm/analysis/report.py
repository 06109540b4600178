"""From run folders to a page, and to figures."""

import logging
from pathlib import Path

from icm.analysis.study import study_runs
from icm.errors import InputError
from icm.runs.folder import CONFIG, EPISODES, MODEL_ERRORS, PROGRESS, SUMMARY, VISITS
from icm.system.files import write_output
from icm.system.imports import require_extra

log = logging.getLogger(__name__)


def write_report(
    folders: list[Path],
    html: Path | None,
    threshold: float | None = None,
    figures: Path | None = None,
    file_format: str = "png",
) -> None:
    """Each folder is a run, or has runs beneath it. `figures` is a folder for the charts as files."""
    if html:
        require_extra("plotly", "report", "The HTML report")
        if Path(html).name in (CONFIG, SUMMARY, EPISODES, PROGRESS, VISITS, MODEL_ERRORS):
            raise InputError(f"The name {Path(html).name} belongs to a run's own file. Give --html another.")
    if figures:
        require_extra("matplotlib", "report", "--figures")
    study = study_runs(folders, threshold)
    for notice in study.notices:
        log.warning("%s", notice)
    if html:
        from icm.analysis.page import render_page

        write_output(Path(html), render_page(study).encode(errors="replace"))  # a folder's name may not be UTF-8
    if figures:
        from icm.analysis.figures import write_figures

        write_figures(study, Path(figures), file_format)
