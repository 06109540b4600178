"""Why a run fell short of its task, where its own figures show it. docs/unsolved.md gives the rules."""

from typing import NamedTuple

import numpy as np

from icm.analysis.outcome import LATE, Score, agent_score, first_score, is_rising, is_solved, recent_share
from icm.analysis.runs import Run
from icm.analysis.wording import counted, number
from icm.config.constants import CONSTANTS
from icm.saving.folder import CONFIG

STILL_FINDING = 0.05  # the share of all cells that were found late
FEWEST_COUNTS = 3  # of the cells, to show a trend
AT_THE_LIMIT = 0.8  # of it, from which an episode or a route has nearly used it up
FEWEST_TWINS, MANY_EPISODES = 10, 2000
FAIR_TRIAL = 2 * CONSTANTS.patience  # steps, before which a level score says little


class Diagnosis(NamedTuple):
    cause: str
    title: str
    evidence: str
    command: tuple[str, ...]  # the arguments of the one to try


def anew(run: Run, *assignments: str) -> tuple[str, ...]:
    return "train", "--config", str(run.folder / CONFIG), *(word for one in assignments for word in ("--set", one))


def longer(run: Run, evidence: str) -> Diagnosis:
    command = "resume", str(run.folder), "--steps", str(int(float(f"{3 * run.steps:.2g}")))
    return Diagnosis("still_improving", "It needs more steps", evidence, command)


def shortfall(run: Run) -> Diagnosis | None:
    agent, first = agent_score(run), first_score(run)
    if is_solved(run) or not (run.steps and run.settings.curiosity.extrinsic_weight) or run.settings.adapt.model:
        return None
    if not (agent and first):
        return _no_episode_ended(run)
    if not (run.reports_success or _returns_are_alike(run)):
        is_far_from_best = run.episodes["return"].max() > agent.mean_return
        return longer(run, "The return was still rising.") if is_far_from_best and is_rising(run) else None
    if run.ever_succeeded or run.findings.get("successes"):
        return _needs_sampling(run, agent) or _farmed(run, agent) or _hidden(run) or _seldom_succeeds(run, agent, first)
    return _never_succeeded(run, agent, first)


def _returns_are_alike(run: Run) -> bool:
    """And so has every reward been, or the policy may simply be as good as can be."""
    lowest, highest = run.logged("reward/min"), run.logged("reward/max")
    return np.ptp(run.episodes["return"]) == 0 and bool(len(lowest)) and lowest.min() == highest.max() <= 0


def _look(run: Run) -> tuple[str, ...]:
    return "evaluate", str(run.folder)


def _no_episode_ended(run: Run) -> Diagnosis | None:
    if run.steps < CONSTANTS.warm_up_steps * run.settings.env.num_envs:
        return None
    evidence = f"None did in {run.steps:,} steps, and walks and trials come between episodes."
    return Diagnosis("endless", "No episode ended", evidence, anew(run, "env.max_episode_steps=500"))


def _needs_sampling(run: Run, agent: Score) -> Diagnosis | None:
    sampled = run.findings.get("sampled_success", run.summary.get("success_rate") or 0)
    if sampled < CONSTANTS.solved or (agent.success_rate or 0) >= 0.7:
        return None
    evidence = (
        f"With sampled actions {sampled:.0%} of episodes succeed, and with the likeliest {agent.success_rate or 0:.0%}."
    )
    return Diagnosis("needs_sampling", "Only sampling succeeds", evidence, (*_look(run), "--stochastic"))


def _farmed(run: Run, agent: Score) -> Diagnosis | None:
    won = run.episodes["return"][run.episodes["success"] > 0]
    for_success = run.findings.get("success_return", won.mean() if len(won) else np.inf)
    if (agent.success_rate or 0) >= 0.5 or agent.mean_return <= for_success or run.settings.objective == "success":
        return None
    evidence = (
        f"The agent returns {number(agent.mean_return)} and succeeds {agent.success_rate or 0:.0%} of the time, while "
        f"episodes that succeed return {number(for_success)}. Mend the reward, or rank by success."
    )
    return Diagnosis("reward_farmed", "Failing pays better than success", evidence, anew(run, "objective=success"))


def _hidden(run: Run) -> Diagnosis | None:
    twins = run.findings.get("twins")
    if not twins or twins["steps"] < FEWEST_TWINS or twins["paid_share"] > (0.75 if twins["are_exact"] else 0.25):
        return None
    has_memory, title = run.settings.policy.is_recurrent, "The observation may hide what is paid"
    if has_memory and is_rising(run):
        return None
    evidence = (
        f"Steps that look just like a paid one are paid {twins['paid_share']:.0%} of the time. Unless that is luck, "
        "put what decides it into the observation."
    )
    if has_memory:
        command = "check", "--config", str(run.folder / CONFIG)
        return Diagnosis("hidden_state", title, f"{evidence} A memory did not help.", command)
    evidence += " If it shows earlier in the episode, a memory can keep it."
    return Diagnosis("hidden_state", title, evidence, anew(run, "policy.memory=gru"))


def _seldom_succeeds(run: Run, agent: Score, first: Score) -> Diagnosis | None:
    if run.summary.get("success_and_return_disagree"):  # it does as its objective asks
        return None
    found = run.logged("exploration/first_success")
    if is_rising(run):
        return longer(run, "The score was still rising.")
    if len(found) and found[0] > LATE * run.steps:
        return longer(run, "The first success came near the end.")
    lengths = run.episodes["length"]
    won = lengths[(run.episodes["success"] > 0) & (run.episodes["step"] > run.steps / 2)]
    timeouts = recent_share(run, "ending/time_limit")
    is_pressed = len(won) >= 10 and (won > AT_THE_LIMIT * lengths.max()).mean() >= 0.2 and np.ptp(won) > 0
    has_skill = agent.mean_return >= first.mean_return  # or the successes are others', and more time cures nothing
    if is_pressed and has_skill and timeouts > max(recent_share(run, "ending/failure"), 0.1):
        return _time_limit(run, f"{timeouts:.0%} of episodes run into it, and successes only just come before it.")
    if (agent.success_rate or 0) >= 0.5 and run.steps >= 2 * _step_of_last_gain(run):
        return None  # chance may allow no more
    if run.steps < max(CONSTANTS.longest_search, 2 * _step_of_last_gain(run)):
        return longer(run, "Success has been found, and not yet learned.")
    evidence = f"Success has stayed near {agent.success_rate or 0:.0%}. See how the others end, or show it a script."
    return Diagnosis("stalled", "What was found is not repeated", evidence, _look(run))


def _step_of_last_gain(run: Run) -> float:
    return run.findings.get("last_gain", 0)


def _never_succeeded(run: Run, agent: Score, first: Score) -> Diagnosis | None:
    returns, title = run.episodes["return"], "Success never holds"
    mark, best = run.settings.env.success_return, float(returns.max())
    rising, is_paid = is_rising(run), agent.mean_return > max(first.mean_return, 0) or 0 < first.mean_return == best
    is_at_best = agent.mean_return - first.mean_return >= 0.8 * (best - first.mean_return)
    ends_itself = recent_share(run, "ending/failure") > 0.5
    cells = run.logged("exploration/cells")
    steps = run.progress["step"][np.isfinite(run.progress["exploration/cells"])]
    late = np.diff(cells, prepend=cells[:1]).clip(0)[steps >= LATE * run.steps].sum()  # a full archive drops some
    is_finding = len(cells) > 0 and (late > STILL_FINDING * cells[-1] or len(cells) < FEWEST_COUNTS)
    may_be_a_decoy = is_finding and run.steps < FAIR_TRIAL  # later, it is likelier that new levels bring new cells
    is_at_best = is_at_best and not may_be_a_decoy
    if is_at_best and ends_itself and (is_paid or (agent.mean_return > first.mean_return and not rising)):
        evidence = f"The agent ends its episodes with a return of {number(agent.mean_return)}, and none has counted."
        if mark is not None and mark > best:
            evidence += f" env.success_return is {mark:g}, and the best return was {number(best)}."
            lower = first.mean_return + 0.9 * (agent.mean_return - first.mean_return)
            return Diagnosis("never_succeeds", title, evidence, anew(run, f"env.success_return={lower:.3g}"))
        evidence += " Check how the task sets its flag." + " If that is right, give it more steps." * is_finding
        return Diagnosis("never_succeeds", title, evidence, _look(run))
    if not len(cells):
        if run.settings.env.cost == "hardware":
            evidence = "Under env.cost=hardware nothing is replayed or tried at random. If that is safe here, allow it."
            return Diagnosis("no_returning", "No success was found", evidence, anew(run, "env.cost=dear"))
        return longer(run, "No episode succeeded, but the return was still rising.") if rising else None
    longest = run.episodes["length"].max()
    fills_episodes = run.findings.get("longest_routes", 0) >= AT_THE_LIMIT * longest
    is_at_the_limit = fills_episodes and (run.findings.get("timeouts") or run.findings.get("limit_setting"))
    if is_at_the_limit and len(returns) >= MANY_EPISODES and not rising:  # new levels bring new cells for ever
        return _time_limit(run, f"None of {len(returns):,} succeeded, and the search reaches right up to it.")
    if len(cells) < FEWEST_COUNTS:
        return longer(run, "It had only begun to explore.")
    if is_finding:
        evidence = f"It was still finding new places: {late:,.0f} cells lately, and it keeps {cells[-1]:,.0f}."
        doubt = f" The farthest take nearly all of an episode's {longest:,.0f} steps, so that limit may be too short."
        return longer(run, evidence + doubt * bool(is_at_the_limit))
    stalled = f"Discovery stalled near step {steps[np.argmax(cells >= (1 - STILL_FINDING) * cells[-1])]:,.0f}"
    if is_at_the_limit:
        return _time_limit(run, f"{stalled}, and the farthest places take nearly all of it to reach.")
    if rising:
        return longer(run, "No episode succeeded, but the return was still rising.")
    evidence = (
        f"{stalled}, at {counted(int(cells[-1]), 'cell')}. Check how the task reports success, and that the "
        "observation shows all progress towards it."
    ) + f" No episode lasts over {longest:,.0f} steps: if that is a time limit, raise it." * bool(fills_episodes)
    return Diagnosis("never_succeeds", title if run.reports_success else "No reward was found", evidence, _look(run))


def _time_limit(run: Run, evidence: str) -> Diagnosis:
    limit, setting = int(run.episodes["length"].max()), run.findings.get("limit_setting")
    evidence = f"Episodes are cut off after {limit:,} steps. {evidence}" + " Raise it in your code." * (not setting)
    command = anew(run, f"{setting}={3 * limit}") if setting else _look(run)
    return Diagnosis("time_limit", "The time limit looks too short", evidence, command)
