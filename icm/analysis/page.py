"""The report as one HTML page, with its styles, scripts and data inside it."""

from collections import defaultdict
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from icm import __version__
from icm.analysis.account import account_lines
from icm.analysis.diagnoses import diagnose
from icm.analysis.grouping import differing, settings_text
from icm.analysis.interactive import plot_chart, plot_errors, plot_maps
from icm.analysis.results import Result
from icm.analysis.runs import Run
from icm.analysis.scores import WINDOW, average_return, final_return
from icm.analysis.shortfalls import Diagnosis
from icm.analysis.study import Study, Task
from icm.analysis.wording import MISSING, counted, number, step_count
from icm.system.commands import command_line

Table = tuple[list[str], list[tuple[Result, list[str]]]]  # the header, then each row with the group it is about


def render_page(study: Study) -> str:
    templates = Environment(loader=PackageLoader("icm.analysis"), autoescape=True, undefined=StrictUndefined)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    templates.filters |= {
        "counted": counted,
        "as_command": lambda arguments: command_line(*arguments),
        "plot_chart": plot_chart,
        "plot_maps": plot_maps,
        "plot_errors": plot_errors,
    }
    sections = [_section(task, study.names) for task in study.tasks]
    return templates.get_template("report.html").render(
        study=study, sections=sections, plotly=get_plotlyjs(), version=__version__, window=WINDOW
    )


def _section(task: Task, names: dict[Run, str]) -> dict[str, Any]:
    results, (header, *rows) = task.comparison.results, task.comparison.table
    diagnoses = {run: diagnose(run) for result in results for run in result.group.runs}
    ranked = list(zip(results, rows, strict=True))
    if len(results) > len(task.pens):
        ranked[1:] = sorted(ranked[1:], key=lambda pair: -pair[0].merit)
    settings = {result: settings_text(result.group.runs[0].settings) for result, _ in ranked}
    keys = differing(list(settings.values()))
    differences = [(result, [values.get(key, MISSING) for key in keys]) for result, values in settings.items()]
    return {
        "task": task,
        "account": task.only_run and account_lines(task.only_run),
        "summary": (header, ranked),
        "differences": (keys, differences),
        "shared": {key: text for values in settings.values() for key, text in values.items() if key not in keys},
        "faults": _faults(results, diagnoses, names),
        "runs": _run_table(task, diagnoses, names),
        "errors": {names[run]: run.summary["error"] for run in diagnoses if "error" in run.summary},
    }


def _faults(
    results: list[Result], diagnoses: dict[Run, list[Diagnosis]], names: dict[Run, str]
) -> dict[str, list[tuple[str, Diagnosis]]]:
    """For each fault, a line for each group that has it, with one seed's figures."""
    faults = defaultdict(list)
    for group in (result.group for result in results):
        cases = defaultdict(list)
        for run in group.runs:
            for diagnosis in diagnoses[run]:
                cases[diagnosis.title].append((run, diagnosis))
        for title, found in cases.items():
            run, diagnosis = found[0]
            where = f"{group.label}, {len(found)} of {counted(len(group.runs), 'seed')}, as in {names[run]}"
            faults[title].append((where if len(group.runs) > 1 else names[run], diagnosis))
    return faults


def _run_table(task: Task, diagnoses: dict[Run, list[Diagnosis]], names: dict[Run, str]) -> Table:
    header = ["Setting", "Folder", "Seed", "Status", "Steps", "Episodes", "Final return", "Whole-run return"]
    header += ["Steps to threshold", "Diagnoses"]
    rows = []
    for result in task.comparison.results:
        for place, run in enumerate(result.group.runs):
            cells = [result.group.label, names[run], str(run.settings.seed), run.status, f"{run.steps:,}"]
            cells += [f"{len(run.episodes['step']):,}", number(final_return(run)), number(average_return(run))]
            cells.append(step_count(result.steps_to_threshold[place]) if task.comparison.threshold else MISSING)
            rows.append((result, [*cells, "; ".join(diagnosis.title for diagnosis in diagnoses[run])]))
    return header, rows
