"""The tables of docs/recipe-results.md, from the recorded rows."""

import math
import re
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

from benchmarks.results import markdown_table, read_results, steps_text
from benchmarks.sparse_tasks import (
    CASES,
    HEAD_STARTS,
    NOISY,
    QUIET,
    SB3_CASES,
    SCRIPTS,
    THIRD_PARTY,
    TUNING,
    UNSEEN,
    Case,
)
from benchmarks.suite_groups import BY_HAND, CONSTANT, GROUPS, PEER
from icm.analysis.statistics import estimate, probability_of_improvement

PAGE = Path(__file__).parents[1] / "docs" / "recipe-results.md"
BASELINES = ("classic", "plain PPO")
Rows = dict[tuple[str, str], list[dict[str, str]]]


def _rows(name: str) -> Rows:
    rows: Rows = defaultdict(list)
    for row in sorted(read_results(name), key=lambda row: int(row["seed"])):
        rows[row["case"], row["variant"]].append(row)
    return rows


def _steps(runs: list[dict[str, str]]) -> str:
    """The median, and then each seed."""
    steps = [float(run["steps"]) if run["solved"] == "1" else math.inf for run in runs]
    if all(map(math.isinf, steps)):
        return f"never, in {len(runs)}" if runs else "not run"
    return f"**{steps_text(median(steps))}** ({'; '.join(map(steps_text, steps))})"


def _solved(rows: Rows, names: list[str]) -> str:
    lines = []
    for name in names:
        runs = rows[name, "defaults"]
        seconds = f"{_median(runs, 'seconds'):.0f}" if runs else ""
        scores = "; ".join(f"{float(run['score']):.3g}" for run in runs if run["solved"] == "0")
        baselines = [_steps(rows[name, variant]) for variant in BASELINES]
        lines.append([name, steps_text(CASES[name].steps), _steps(runs), seconds, scores, *baselines])
    return markdown_table(
        ["Task", "Run", "The defaults", "Seconds", "Last score, if unsolved", "`classic`", "Plain PPO"], lines
    )


def _beside_a_constant(rows: Rows) -> str:
    """The steps until solved, where both have been run. In the ratio, an unsolved run counts as 1.5 budgets."""
    cases = dict(CASES)
    for (name, variant), runs in _suite_rows("suite").items():
        if name not in CASES and all(run.get("solved_at") for run in runs):
            cases[name] = GROUPS["suite"][name]
            solved = [{"steps": run["solved_at"], "solved": "0" if run["solved_at"] == "inf" else "1"} for run in runs]
            rows = rows | {(name, variant): solved}
    lines, ratios = [], []
    for name, case in cases.items():
        if all(sides := [rows.get((name, variant), []) for variant in ("defaults", CONSTANT)]):
            ours, theirs = (
                median(float(run["steps"]) if run["solved"] == "1" else 1.5 * case.steps for run in runs)
                for runs in sides
            )
            lines.append([name, *map(_steps, sides), f"{ours / theirs:.2f}"])
            ratios += [] if name in NOISY | QUIET else [ours / theirs]
    if ratios:
        lines.append(
            ["The geometric mean, without the tasks with a switch", "", "", f"**{geometric_mean(ratios):.2f}**"]
        )
    return markdown_table(["Task", "The defaults", "`constant`", "Ratio"], lines)


def _suite_rows(group: str) -> Rows:
    return {key: own for key, runs in _rows("suite").items() if (own := [run for run in runs if run["group"] == group])}


def _scores(runs: list[dict[str, str]]) -> np.ndarray:
    return np.array([float(run["score"]) for run in runs])


def _median(runs: list[dict[str, str]], column: str) -> float:
    return median(float(run[column]) for run in runs)


def _score_text(case: Case, scores: np.ndarray) -> str:
    form = ".0%" if case.mean_return is None else ".4g"
    return f"**{np.median(scores):{form}}** ({'; '.join(format(score, form) for score in scores)})"


def _beside_the_peer() -> str:
    rows, lines = _suite_rows("suite"), []
    for name, case in GROUPS["suite"].items():
        if peers := rows.get((name, PEER)):
            ours = _score_text(case, _scores(rows[name, "defaults"]))
            theirs = _score_text(case, _scores(peers)), steps_text(_median(peers, "steps"))
            lines.append([name, f"{_median(peers, 'seconds'):.0f}", ours, steps_text(case.steps), *theirs])
    return markdown_table(["Task", "Seconds", "The defaults", "Steps", "SB3", "Steps"], lines)


def _automatic_choices() -> str:
    """For each setting, what `auto` came to, and then the median score of each value that was set by hand."""
    rows, lines = _suite_rows("suite"), []
    keys = list(dict.fromkeys(change.partition("=")[0] for change in BY_HAND))
    for name, case in GROUPS["suite"].items():
        if (name, PEER) not in rows:
            continue
        form, runs = ".0%" if case.mean_return is None else ".0f", rows[name, "defaults"]
        cells = [name, format(_median(runs, "score"), form)]
        for key in keys:
            tried = [change for change in BY_HAND if change.startswith(key) and (name, change) in rows]
            scores = [f"{one.partition('=')[2]} → {_median(rows[name, one], 'score'):{form}}" for one in tried]
            cells.append("; ".join([f"**{_median(runs, key.partition('.')[2]):.3g}**", *scores]))
        lines.append(cells)
    return markdown_table(["Task", "Score", *(f"`{key}`" for key in keys)], lines)


def _beside_plain_ppo(group: str) -> str:
    """The cases that have been run. With ten seeds, also the chance that one of ours beats one of PPO's."""
    rows, lines = _suite_rows(group), []
    for name, case in GROUPS[group].items():
        if (name, "defaults") not in rows:
            continue
        ours, plain = _scores(rows[name, "defaults"]), _scores(rows.get((name, "plain PPO"), []))
        mark = f"{case.success_rate:.0%}" if case.mean_return is None else f"{case.mean_return:g}"
        cells = [_score_text(case, ours), _score_text(case, plain) if len(plain) else "not run"]
        if min(len(ours), len(plain)) >= 10:
            cells[0] += ", wins {:.2f} ({:.2f} to {:.2f})".format(*estimate(probability_of_improvement, ours, plain))
        seconds = [
            f"{_median(rows[name, one], 'seconds'):.0f}" for one in ("defaults", "plain PPO") if (name, one) in rows
        ]
        lines.append([name, steps_text(case.steps), mark.replace("-inf", ""), *cells, "; ".join(seconds)])
    return markdown_table(["Task", "Steps", "Mark", "The defaults", "Plain PPO", "Seconds of each"], lines)


def _random_tasks() -> str:
    rows, lines = _suite_rows("random"), []
    for variant, title in (("defaults", "The defaults"), ("plain PPO", "Plain PPO")):
        if len(scores := _scores([run for (_, own), runs in rows.items() if own == variant for run in runs])):
            lines.append(
                [title, f"{(scores >= 0.9).sum()} of {len(scores)}", f"{scores.mean():.3f}", f"{scores.min():.2f}"]
            )
    return markdown_table(["", "Tasks with a score of 0.9", "Mean score", "Lowest"], lines)


def _head_start(rows: Rows, variant: str) -> str:
    given = _rows("head-starts")
    if variant == "script":
        rows = {(name, "defaults"): given[name, "no script"] for name in SCRIPTS}
    lines = [[name, _steps(rows[name, "defaults"]), _steps(given[name, variant])] for name in HEAD_STARTS[variant]]
    return markdown_table(["Task", "From scratch", variant.capitalize()], lines)


def _sb3(rows: Rows) -> str:
    lines = []
    for name, case in SB3_CASES.items():
        curious = rows[name, "callback"]
        ours, whole = (sum(float(run[column]) for run in curious) for column in ("callback_seconds", "seconds"))
        more_time = f"{ours / (whole - ours):.1%}" if curious else ""
        lines.append([name, steps_text(case.steps), _steps(rows[name, "alone"]), _steps(curious), more_time])
    return markdown_table(["Task", "Run", "SB3's PPO alone", "With the callback", "More time a step"], lines)


def with_tables(page: str) -> str:
    rows = _rows("recipe")
    groups = {"tuning": TUNING, "unseen": UNSEEN, "third-party": THIRD_PARTY}
    blocks = {name: _solved(rows, list(cases)) for name, cases in groups.items()}
    blocks |= {"constant": _beside_a_constant(rows), "random": _random_tasks(), "sb3": _sb3(_rows("sb3"))}
    blocks |= {"peer": _beside_the_peer(), "choices": _automatic_choices()}
    blocks |= {group: _beside_plain_ppo(group) for group in ("suite", "sealed", "rewards", "dense")}
    for name, block in (
        blocks | {variant: _head_start(rows, variant) for variant in HEAD_STARTS if variant != "no script"}
    ).items():
        page = re.sub(rf"(<!-- {name} -->\n).*?(<!-- end -->)", rf"\g<1>{block}\n\g<2>", page, flags=re.DOTALL)
    return page


def redraw_page() -> None:
    PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
