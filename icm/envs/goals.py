"""What a goal task says that a step would have earned under another goal: `compute_reward`, `compute_terminated`."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from icm.envs.faults import ENV_FAILURES, env_error
from icm.errors import EnvError

CHECKED_ROWS = 8


def goal_outcomes(env: gym.Env, achieved: np.ndarray, desired: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The reward of each pair of goals, and whether it ends the episode. Pairs with the same reward end alike.

    No step's `info` is stored, so the task is given an empty one.
    """
    if not env.has_wrapper_attr("compute_reward"):
        raise EnvError("The environment has no compute_reward(achieved_goal, desired_goal, info).")
    try:
        rewards = _for_each_pair(env.get_wrapper_attr("compute_reward"), achieved, desired)
        if not env.has_wrapper_attr("compute_terminated"):
            return rewards, np.zeros(len(rewards), bool)
        _, firsts, kinds = np.unique(rewards, return_index=True, return_inverse=True)
        ends = _for_each_pair(env.get_wrapper_attr("compute_terminated"), achieved[firsts], desired[firsts])
    except ENV_FAILURES as error:
        raise env_error(error, "when asked about another goal") from error
    return rewards, ends[kinds] != 0


def _for_each_pair(rule: Callable[..., Any], achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
    """In one call, if that gives what single calls do. Gymnasium asks for that, but many a task takes just one pair."""

    def singly(rows: np.ndarray) -> np.ndarray:
        return np.array([rule(achieved[row], desired[row], {}) for row in rows], np.float64).reshape(len(rows))

    rows = np.arange(len(achieved))
    if len(rows) > CHECKED_ROWS:
        try:
            answers = np.asarray(rule(achieved, desired, [{}] * len(rows)), np.float64).reshape(len(rows))
        except (TypeError, ValueError, IndexError, AssertionError):
            return singly(rows)
        checked = np.append(rows[:: len(rows) // CHECKED_ROWS], [answers.argmin(), answers.argmax()])
        if np.allclose(answers[checked], singly(checked)):
            return answers
    return singly(rows)
