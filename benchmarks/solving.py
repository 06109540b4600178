"""One run of one case, until its deterministic policy solves the task."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean
from typing import Any

from benchmarks.sparse_tasks import Case
from icm.config import Settings
from icm.envs.faults import closing_env
from icm.envs.making import make_env
from icm.envs.stepping.episodes import Episodes
from icm.envs.stepping.routes import Ending
from icm.rollout.updates import Update
from icm.runs.learner import Learner, open_learner
from icm.system.seeding import global_generators_kept, stream_seed

EPISODES, MOST_FAILURES = 100, 10
GAP = 1.1  # an evaluation that fails is not repeated until the run is this much longer


def fresh_seeds(settings: Settings) -> int:
    return stream_seed(settings.seed, "benchmark episodes")


@contextmanager
def fresh_episodes(settings: Settings) -> Iterator[Episodes]:
    with closing_env(make_env(settings.env)) as env:
        fresh = Episodes(env, settings.env, fresh_seeds(settings), 0)
        fresh.start()
        yield fresh


def solve(case: Case, settings: Settings) -> dict[str, Any]:
    with open_learner(settings) as learner:
        learner.start()
        return train_and_watch(case, learner, until_solved=True)


def train_and_watch(case: Case, learner: Learner, until_solved: bool) -> dict[str, Any]:
    """The evaluations have an environment of their own, and neither their steps nor their time count."""
    with fresh_episodes(learner.settings) as fresh:
        solved_at, due, evaluating, began = None, 0.0, 0.0, time.process_time()
        while not (learner.finished or (solved_at and until_solved)):
            update = learner.update()
            if not solved_at and (learner.finished or (update.step >= due and _promising(case, update))):
                paused = time.process_time()
                with global_generators_kept():
                    solved, score = _evaluate(case, learner, fresh)
                solved_at = update.step if solved else None
                due, evaluating = GAP * update.step, evaluating + time.process_time() - paused
    return {
        "solved": int(bool(solved_at)),
        "steps": solved_at or update.step,
        "seconds": round(time.process_time() - began - evaluating, 1),
        "score": score,
        "first_success": update.metrics.get("exploration/first_success"),
    }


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


def _evaluate(case: Case, learner: Learner, fresh: Episodes) -> tuple[bool, float]:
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
            return False, fmean(scores)
    return case.mean_return is None or fmean(scores) >= case.mean_return, fmean(scores)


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
