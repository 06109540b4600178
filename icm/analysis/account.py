"""A run's account: what it came to, where its steps went, and the one thing to try."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from icm.analysis.diagnoses import diagnose
from icm.analysis.outcome import Score, agent_score, ending_tags, first_score, is_rising, is_solved, recent_share
from icm.analysis.runs import Run, read_runs
from icm.analysis.wording import counted, number, printable
from icm.envs.making import UNNAMED_FACTORY
from icm.saving.folder import locked, read_summary, write_summary
from icm.system.commands import command_line

Account = dict[str, Any]  # as in summary.json
MOST_ENDINGS = 5
BREAKS_LOOPS = " It breaks loops, so call agent.reset() as each episode starts."


def account_of(run: Run) -> Account:
    agent, first = agent_score(run), first_score(run)
    diagnosis = None if is_solved(run) else next(iter(diagnose(run)), None)
    others = run.summary.get("other_steps", {})
    endings = {tag.partition("/")[2]: recent_share(run, tag) for tag in ending_tags(run)}
    return {
        "cause": diagnosis and diagnosis.cause,
        "try": diagnosis and command_line(*diagnosis.command),
        "evidence": diagnosis and f"{diagnosis.title}. {diagnosis.evidence}",
        "agent": agent and agent._asdict(),
        "random_play": first and first._asdict(),
        "first_reward": _first_reward(run),
        "first_success": _first_success(run),
        "steps": {"curious": run.steps - sum(others.values())} | others,
        "wins": run.summary.get("wins", {}),
        "still_rising": is_rising(run),
        "end_reasons": {name: share for name, share in sorted(endings.items(), key=lambda pair: -pair[1]) if share},
    }


def record_account(folder: Path, home: Path | None = None) -> None:
    """In its summary.json. `home` is where the run will be kept. Logs that cannot be read do not fail a run."""
    for run in read_runs([folder])[0]:
        if run.has_account:
            with locked(folder):
                write_summary(folder, read_summary(folder) | {"account": account_of(run.moved_to(home or folder))})


def account_lines(run: Run) -> dict[str, str]:
    """By their headings."""
    if not run.has_account:
        return {}
    account, verdict = account_of(run), run.summary.get("agent")
    lines = {"Agent": "No episode ended."}
    if account["agent"]:
        played = "trial" if verdict and verdict["was_tried"] else "recent training episode"
        lines["Agent"] = _score_text(Score(**account["agent"]), played)
        if verdict:
            lines["Agent"] += f" It is the {verdict['source']} policy of step {verdict['step']:,}."
            lines["Agent"] += BREAKS_LOOPS * verdict["breaks_loops"]
    if account["random_play"]:
        heading = "At the start" if run.settings.init_from else "Random play"
        lines[heading] = _score_text(Score(**account["random_play"]), "first episode")
    firsts = {"reward above 0": account["first_reward"]} | (
        {"success": account["first_success"]} if run.reports_success else {}
    )
    lines["First"] = (
        "; ".join(f"{name} {f'by step {step:,}' if step else 'never'}" for name, step in firsts.items()) + "."
    )
    if len(account["steps"]) > 1:
        lines["Steps"] = _shares_text({name: steps / run.steps for name, steps in account["steps"].items()})
    trend = f"The score was {'still' if account['still_rising'] else 'not clearly'} rising."
    wins = ", ".join(f"{name} {count}" for name, count in sorted(account["wins"].items(), key=lambda pair: -pair[1]))
    lines |= {"Matches won": f"{wins}. {trend}"} if wins else {"Trend": trend}
    if account["end_reasons"]:
        lines["Endings"] = "In recent training, " + _shares_text(account["end_reasons"])
    if account["cause"] is None:
        return lines | {"Next": "Nothing to suggest."}
    in_python = " Its environment came from Python, so make the same change there."
    return lines | {
        "Cause": account["evidence"] + in_python * (run.settings.env.id == UNNAMED_FACTORY),
        "Try": account["try"],
    }


def _score_text(score: Score, played: str) -> str:
    success = "" if score.success_rate is None else f", success {score.success_rate:.0%}"
    return f"return {number(score.mean_return)}{success}, in {counted(score.episodes, played)}."


def _shares_text(shares: dict[str, float]) -> str:
    largest = sorted(shares.items(), key=lambda pair: -pair[1])
    parts = [f"{printable(name)} {share:.0%}" for name, share in largest[:MOST_ENDINGS]]
    return ", ".join([*parts, *(["and others"] if largest[MOST_ENDINGS:] else [])]) + "."


def _first_reward(run: Run) -> int | None:
    by_rollout = run.progress["step"][run.progress["reward/max"] > 0]
    return _earliest(run.logged("exploration/first_reward"), by_rollout)


def _first_success(run: Run) -> int | None:
    return _earliest(run.logged("exploration/first_success"), run.episodes["step"][run.episodes["success"] > 0])


def _earliest(*steps: np.ndarray) -> int | None:
    first = np.concatenate(steps).min(initial=math.inf)
    return int(first) if math.isfinite(first) else None
