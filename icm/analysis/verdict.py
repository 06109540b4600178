"""Saying in plain words what the seeds show, and no more.

Each group meets the baseline in two rank tests: of its final return, and of its return averaged over training,
which is how soon it learned. The bootstrap's intervals do not decide, as they are too narrow with few seeds.
"""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from icm.analysis.results import Contest, Result
from icm.analysis.statistics import holm, iqm, smallest_p_value
from icm.analysis.wording import counted, number, step_count

SIGNIFICANCE = 0.05
_MEASURES = 2
_SAME_LENGTH = 0.9  # runs end with a whole rollout, so equal budgets give slightly different lengths
_MOST_GROUPS_NAMED = 4


class _Finding(NamedTuple):
    result: Result
    final: Contest
    average: Contest

    @property
    def smallest_p_value(self) -> float:
        return smallest_p_value(len(self.final.scores), len(self.final.baseline_scores))


def verdict(results: Sequence[Result]) -> list[str]:
    """Short paragraphs. The first result is the baseline's."""
    baseline, *others = results
    if not any(result.final for result in results):
        return ["No episode has ended, so there is nothing to compare."]
    if not others:
        return [_alone(baseline), *_caveats(results)]
    runs = [run for result in results for run in result.group.runs]
    if np.ptp(np.concatenate([run.episodes["return"] for run in runs])) == 0:
        return ["The seeds cannot tell them apart: every episode of every run had the same return. Train for longer."]
    opening = []
    if all(run.reports_success or not run.steps for run in runs) and not any(run.ever_succeeded for run in runs):
        opening = [
            "None of them solves the task: no episode of any run succeeded, so returns can differ only by costs or "
            "partial rewards. Train for longer."
        ]
    findings = [
        _Finding(result, result.final_contest, result.average_contest)
        for result in sorted(others, key=lambda result: -result.merit)
        if result.final_contest and result.average_contest
    ]
    return [*opening, *_conclusions(findings, baseline), *_caveats(results)]


def _alone(result: Result) -> str:
    assert result.final
    seeds = counted(len(result.group.scored_at(result.group.steps)), "seed")
    return (
        f"The final return is {number(result.final.value)}, from {seeds}. "
        "There is no other setting to compare it with: `compare` runs plain PPO against curiosity."
    )


def _conclusions(findings: list[_Finding], baseline: Result) -> list[str]:
    # A pair with too few seeds to ever pass cannot give a false answer, so it does not count against the others.
    tested = [finding for finding in findings if finding.smallest_p_value <= SIGNIFICANCE]
    corrected = holm([contest.p_value for finding in tested for contest in (finding.final, finding.average)])
    p_values = {id(finding): pair for finding, pair in zip(tested, corrected.reshape(-1, _MEASURES), strict=True)}
    tests = _MEASURES * max(1, len(tested))
    clear, unclear = [], []
    for finding in findings:
        final_p, average_p = p_values.get(id(finding), (1.0, 1.0))
        if min(final_p, average_p) <= SIGNIFICANCE:
            clear.append(_difference(finding, baseline, final_p, average_p))
        else:
            unclear.append(finding)
    sentences = clear[:_MOST_GROUPS_NAMED]
    if unnamed := clear[_MOST_GROUPS_NAMED:]:
        sentences.append(f"The seeds also tell {counted(len(unnamed), 'other setting')} from the baseline.")
    if len(findings) <= _MOST_GROUPS_NAMED:
        sentences += [_no_difference(finding, baseline, tests) for finding in unclear]
    elif unclear:
        best = unclear[0]
        sentences.append(
            f"The seeds cannot tell {len(unclear):,} of the {len(findings):,} settings from {baseline.group.label}. "
            f"The best of those is {best.result.group.label} (final return {_against(best.final)}), but the best of "
            "many is partly lucky: run it and the baseline again, alone and on fresh seeds."
        )
    return sentences


def _difference(finding: _Finding, baseline: Result, final_p: float, average_p: float) -> str:
    label, claims, doubts = finding.result.group.label, [], []
    for contest, p_value, topic, measure, better, worse in (
        (finding.average, average_p, "speed", "whole-run return", "learns faster", "learns more slowly"),
        (finding.final, final_p, "final return", "final return", "ends higher", "ends lower"),
    ):
        if p_value <= SIGNIFICANCE:
            claim = better if contest.improvement.value > 0.5 else worse
            claims.append(f"{claim} ({measure} {_against(contest)}, p = {p_value:.2g})")
        else:
            doubts.append(f" In {topic} the seeds cannot tell them apart ({_against(contest)}).")
    return (
        f"Compared with {baseline.group.label}, {label} {' and '.join(claims)}."
        f"{''.join(doubts)}{_solved(finding.result, baseline)}"
    )


def _no_difference(finding: _Finding, baseline: Result, tests: int) -> str:
    if finding.smallest_p_value * tests > SIGNIFICANCE:
        needed = next(seeds for seeds in count(2) if smallest_p_value(seeds, seeds) * tests <= SIGNIFICANCE)
        seeds = f"{len(finding.final.scores)} against {counted(len(finding.final.baseline_scores), 'seed')}"
        advice = f"With {seeds}, even a win by every seed could be chance: run at least {needed} of each."
    else:
        advice = "That does not make them equal: more seeds may show a difference."
    return (
        f"The seeds cannot tell {finding.result.group.label} and {baseline.group.label} apart (final return "
        f"{_against(finding.final)}; whole-run return {_against(finding.average)})."
        f"{_solved(finding.result, baseline)} {advice}"
    )


def _against(contest: Contest) -> str:
    return f"{number(float(iqm(contest.scores)))} against {number(float(iqm(contest.baseline_scores)))}"


def _solved(result: Result, baseline: Result) -> str:
    if not len(result.steps_to_threshold) or result.group.steps != baseline.group.steps:
        return ""
    ours, theirs = (f"{side.solved} of {len(side.group.runs)}" for side in (result, baseline))
    if np.isfinite([result.median_steps, baseline.median_steps]).all():
        medians = (
            f", in a median of {step_count(result.median_steps)} steps against {step_count(baseline.median_steps)}"
        )
    else:
        medians = ""
    return f" Seeds that reached the threshold: {ours} against {theirs}{medians}."


def _caveats(results: Sequence[Result]) -> list[str]:
    groups, caveats = [result.group for result in results], []
    if empty := [result.group.label for result in results if not result.final]:
        others = f", nor have {len(empty) - 1:,} more" if len(empty) > 1 else ""
        caveats.append(f"{empty[0]} has no episodes to compare{others}.")
    if left_out := sum(len(group.runs) - len(group.scored_at(group.steps)) for group in groups):
        caveats.append(f"Left out of the returns, for stopping short or ending no episode: {counted(left_out, 'run')}.")
    lengths = [group.steps for group in groups if group.steps]
    if lengths and min(lengths) < _SAME_LENGTH * max(lengths):
        caveats.append("The settings differ in length, so each meets the baseline at the last step that both reached.")
    if unfinished := sum(run.status != "finished" for group in groups for run in group.runs):
        caveats.append(f"Failed, stopped or still going: {counted(unfinished, 'run')}.")
    return [" ".join(caveats)] if caveats else []
