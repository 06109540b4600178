"""For a sparse task that ended unsolved: how far the run came, and the one thing to try next."""

import numpy as np

from icm.analysis.runs import Run
from icm.analysis.scores import WINDOW

SOLVED = 0.9
_STILL_FINDING = 0.05  # the share of all cells that the last quarter of the run found
_NEW_STARTS = 0.1  # the share of recent episodes that began in a cell never met before
_FAIR_TRIAL = 400_000  # steps. New levels bring new cells for ever, so after that they are no sign of progress


def stall(run: Run) -> tuple[str, str] | None:
    """The evidence and the remedy, or None if the run did not stall, or the default method had no part in it."""
    if not len(run.logged("exploration/policy_share")) or run.summary.get("solved"):
        return None
    if not run.settings.curiosity.extrinsic_weight or not (run.reports_success or _returns_are_alike(run)):
        return None  # nobody has said what solved means
    longer = f"Give it longer: resume with --steps {2 * run.steps}."
    may_go_hard = run.summary.get("new_starts", 0) > _NEW_STARTS and not run.settings.env.footprints
    is_overdue = run.steps >= _FAIR_TRIAL
    hard = "Levels change here: train anew with --config hard." if may_go_hard and is_overdue else None
    first_success = run.logged("exploration/first_success")
    if not len(first_success) and len(np.unique(run.episodes["return"])) > 1 and _is_rising(run.episodes["return"]):
        return "No episode succeeded, but the return was still rising.", longer
    if not len(first_success):
        return _without_success(run, hard or longer)
    outcomes = run.episodes["success"] > 0
    rate = max(float(outcomes[-WINDOW:].mean()), float(outcomes[-20:].mean()))
    found = f"The first success came at step {first_success[0]:,.0f}, and {rate:.0%} of recent episodes succeed."
    tried = np.append(run.logged("exploration/deterministic_success"), run.logged("judge/success_rate"))
    if (len(tried) and tried[-1] >= SOLVED) or run.summary.get("success_and_return_disagree"):
        return None
    if run.settings.env.cost == "hardware":  # the likeliest actions were never tried
        untried = (
            "Under env.cost=hardware the agent is not tried, and its likeliest actions may do better: run `evaluate`."
        )
        return None if rate >= SOLVED else (found, untried)
    if rate >= SOLVED:
        if not len(tried) or tried[-1] >= 0.7:
            return None
        return (
            f"{found} With its likeliest actions, only {tried[-1]:.0%} did.",
            hard or "Use --stochastic, or --set policy.memory=gru if unlike places can look alike.",
        )
    earlier = outcomes[run.episodes["step"] <= 0.75 * run.steps][-WINDOW:]
    if rate > earlier.sum() / max(len(earlier), 1) + 0.05 or first_success[0] > 0.75 * run.steps:
        return f"{found} That was still rising.", longer
    if run.settings.policy.memory == "none" and run.settings.env.frame_stack == 1:
        remedy = "If the observation hides something that matters, try --set env.frame_stack=4."
    else:
        remedy = "Try --set 'policy.hidden=[256,256]'."
    return f"{found} That had stopped rising, so the policy does not repeat what was found.", hard or remedy


def _returns_are_alike(run: Run) -> bool:
    """And so has every reward been, or the policy may simply be as good as can be."""
    lowest, highest = run.logged("reward/min"), run.logged("reward/max")
    return len(np.unique(run.episodes["return"])) <= 1 and bool(len(lowest)) and lowest.min() == highest.max() <= 0


def _is_rising(returns: np.ndarray) -> bool:
    earlier, later = np.array_split(returns[len(returns) // 2 :], 2)
    return len(later) > 1 and later.mean() - earlier.mean() > later.std() / np.sqrt(len(later))


def _without_success(run: Run, longer: str) -> tuple[str, str]:
    cells = run.logged("exploration/cells")
    nothing = "No episode succeeded" if run.reports_success else "No return stood out from those of random play"
    if not len(run.episodes["return"]):
        return "No episode ended, and walks and trials come between episodes.", "Try --set env.max_episode_steps=500."
    if not len(cells):
        slow = run.settings.env.cost == "hardware"
        allow = "If replays and random walks are safe here, try --set env.cost=dear."
        return f"{nothing}, and no route was replayed.", allow if slow else longer
    steps = run.progress["step"][np.isfinite(run.progress["exploration/cells"])]
    late = cells[-1] - cells[min(int(np.searchsorted(steps, 0.75 * run.steps)), len(cells) - 1) - (len(cells) > 1)]
    if late > _STILL_FINDING * cells[-1] or len(cells) < 4:
        return (
            f"{nothing}, but discovery was still going on: {cells[-1]:,.0f} cells, {late:,.0f} of them lately.",
            longer,
        )
    stalled_at = steps[np.argmax(cells >= (1 - _STILL_FINDING) * cells[-1])]
    evidence = f"{nothing}, and discovery stalled near step {stalled_at:,.0f}, at {cells[-1]:,.0f} cells."
    lengths = run.episodes["length"]
    if (lengths == lengths.max()).mean() > 0.5:
        return evidence, f"Episodes end at {lengths.max():,.0f} steps. Check that the goal can be reached within them."
    return evidence, "Check that the observation shows all progress towards the goal, such as what is carried."
