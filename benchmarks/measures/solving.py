"""One run of one case: for its whole budget, or until its deterministic agent solves the task."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import fmean
from typing import Any

from benchmarks.cases import Case
from benchmarks.tasks.random_tasks import RandomTask
from icm.config import Settings, load_settings
from icm.envs.faults import closing_env
from icm.envs.making import make_env
from icm.envs.stepping.episodes import Episodes
from icm.envs.stepping.routes import Ending
from icm.rollout.updates import Update
from icm.runs.learner import Learner, open_learner
from icm.runs.settling import check_env_names
from icm.system.seeding import global_generators_kept, stream_seed

Clock = Callable[[], float]
DEFAULTS, PLAIN, CONSTANT, PEER = "defaults", "plain PPO", "constant", "SB3"
BY_ITSELF = "stop.by_itself=true"
_KINDS = {PLAIN: "none", CONSTANT: "constant"}
GAP = 1.1  # an evaluation that fails is not repeated until the run is this much longer


def fresh_seeds(settings: Settings) -> int:
    return stream_seed(settings.seed, "benchmark episodes")


@contextmanager
def fresh_episodes(settings: Settings) -> Iterator[Episodes]:
    with closing_env(make_env(settings.env)) as env:
        fresh = Episodes(env, settings.env, fresh_seeds(settings), 0)
        fresh.start()
        yield fresh


def settings_of(case: Case, variant: str, seed: int, more: dict[str, Any] | None = None) -> Settings:
    """Any other variant is a preset, or a `key=value`."""
    values = {f"env.{key}": value for key, value in case.env.items()} | {"threads": 1} | (more or {})
    values |= {"total_steps": case.steps, "seed": seed, "objective": case.objective}
    if variant in _KINDS:
        values["curiosity.kind"] = _KINDS[variant]
    is_preset = variant not in (DEFAULTS, PEER, *_KINDS) and "=" not in variant
    return check_env_names(load_settings(variant if is_preset else None, [variant] * ("=" in variant), values))


def until_solved(
    case: Case, variant: str, seed: int, more: dict[str, Any] | None = None, clock: Clock = time.process_time
) -> dict[str, Any]:
    with open_learner(settings_of(case, variant, seed, more)) as learner:
        learner.start()
        return train_and_watch(case, learner, stops=True, clock=clock)


def on_every_core(case: Case, variant: str, seed: int) -> dict[str, Any]:
    """Until it is solved, in seconds by the clock. The machine must be quiet."""
    return until_solved(case, variant, seed, {"threads": "auto"}, time.perf_counter)


def whole_run(case: Case, variant: str, seed: int, watches: bool = False) -> dict[str, Any]:
    """Its score at the end. `constant` is there for the steps until solved, and so it stops at those."""
    if variant == PEER:
        from benchmarks.measures.off_policy_peers import measure_peer

        return measure_peer(case, settings_of(case, variant, seed))
    if variant == CONSTANT:
        return until_solved(case, variant, seed)
    with open_learner(settings_of(case, variant, seed)) as learner:
        learner.start()
        began = time.process_time()
        watched = train_and_watch(case, learner, stops=False) if watches else {}
        while not learner.finished:
            learner.update()
        figures = {"steps": learner.progress.step, "seconds": round(time.process_time() - began, 1)} | watched
        if learner.team and learner.team.replay and (plan := learner.team.replay.plan):
            figures |= {"action_repeat": plan.action_repeat, "gamma": plan.gamma, "ratio": plan.ratio}
        return figures | {"score": _score(case, learner)}


def _score(case: Case, learner: Learner) -> float | None:
    if case.scored_by == "exact":
        return RandomTask(**case.env["kwargs"]).score(learner.agent())
    if case.scored_by == "training":
        return learner.progress.success_rate
    with fresh_episodes(learner.settings) as fresh:
        endings = [play(learner, fresh) for _ in range(case.episodes)]
    if case.mean_return is None:
        return fmean(succeeded(case, one.episode_return, one.success) for one in endings)
    return fmean(one.episode_return for one in endings)


def train_and_watch(case: Case, learner: Learner, stops: bool, clock: Clock = time.process_time) -> dict[str, Any]:
    """The evaluations have an environment of their own, and neither their steps nor their time count."""
    with fresh_episodes(learner.settings) as fresh:
        solved_at, due, evaluating, began = None, 0.0, 0.0, clock()
        while not (learner.finished or (solved_at and stops)):
            update = learner.update()
            if not solved_at and (learner.finished or (update.step >= due and _promising(case, update))):
                paused = clock()
                with global_generators_kept():
                    solved = _is_solved(case, learner, fresh)
                solved_at = update.step if solved else None
                due, evaluating = GAP * update.step, evaluating + clock() - paused
    seconds = round(clock() - began - evaluating, 1)
    return {"steps": update.step, "seconds": seconds, "solved_at": solved_at or math.inf}


def succeeded(case: Case, episode_return: float, success: bool | None) -> bool:
    return bool(success) if case.solved_return is None else episode_return >= case.solved_return


def _promising(case: Case, update: Update) -> bool:
    if "judge/return" in update.metrics and case.mean_return is None:
        return (
            update.metrics.get("judge/success_rate", update.metrics["judge/return"] >= (case.solved_return or 0)) >= 0.4
        )
    if case.mean_return is not None:
        trained = fmean([one.episode_return for one in update.episodes] or [-math.inf])
        return max(trained, update.metrics.get("judge/return", trained)) >= case.mean_return - abs(case.mean_return) / 2
    if not update.episodes:
        return False
    return fmean(succeeded(case, one.episode_return, one.success) for one in update.episodes) >= 0.4


def _is_solved(case: Case, learner: Learner, fresh: Episodes) -> bool:
    """Only all of its episodes can show a task solved. An evaluation that is going badly is cut short."""
    scores: list[float] = []
    while len(scores) < case.episodes:
        ending = play(learner, fresh)
        if case.mean_return is None:
            scores.append(succeeded(case, ending.episode_return, ending.success))
            most_failures = round((1 - case.success_rate) * case.episodes)
            hopeless = len(scores) - sum(scores) > min(most_failures, 3 + (1.15 - case.success_rate) * len(scores))
        else:
            scores.append(ending.episode_return)
            hopeless = (
                fmean(scores) < case.mean_return - abs(case.mean_return) * 0.4 / math.sqrt(len(scores))
                and len(scores) >= 3
            )
        if hopeless:
            return False
    return case.mean_return is None or fmean(scores) >= case.mean_return


def play(learner: Learner, fresh: Episodes) -> Ending:
    if (spaces := learner.policy.spaces).observations.readings and fresh.spaces is not spaces:
        fresh.read_as(spaces)
        fresh.start()
    decide, (obs, note) = learner.agent_player.actor.episode(), fresh.hand_over()
    notes: Any = [note]
    while True:
        obs, _, notes = fresh.step(decide(obs, notes[0].allowed if notes else None))
        if notes and notes[0].ending:
            return notes[0].ending
