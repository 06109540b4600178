"""Holding each action for several steps, where one step changes little."""

from typing import TYPE_CHECKING

import numpy as np

from icm.envs.spaces.actions import ActionLayout
from icm.envs.spaces.observations import Packed
from icm.rollout.course import Decide

if TYPE_CHECKING:
    from icm.nets.policy import Policy


def nothing_held(layout: ActionLayout, copies: int) -> np.ndarray:
    """A row for each episode: the steps for which its action is still to be held, and then that action."""
    return np.zeros((copies, 1 + layout.size), np.float32)


def hold(
    held: np.ndarray, proposed: np.ndarray, allowed: np.ndarray | None, layout: ActionLayout, repeat: int
) -> np.ndarray:
    """One step, in place: `held[:, 1:]` becomes the actions to take. Returns where those are the proposed ones.

    An action that the mask now forbids is let go at once.
    """
    is_new = held[:, 0] == 0
    if allowed is not None and layout.choices:
        positions = held[:, 1 : 1 + len(layout.choices)].astype(np.int64) + np.cumsum([0, *layout.choices[:-1]])
        is_new |= ~np.take_along_axis(allowed, positions, axis=1).all(1)
    np.copyto(held[:, 1:], proposed, where=is_new[:, None])
    held[:, 0] = np.where(is_new, repeat, held[:, 0]) - 1
    return is_new


def holding(decide: Decide, policy: "Policy", copies: int = 1) -> Decide:
    """For one episode in each copy."""
    layout, repeat = policy.spaces.actions, policy.action_repeat
    held = nothing_held(layout, copies)
    actions: np.ndarray = np.zeros(0)

    def decide_and_hold(obs: Packed, allowed: np.ndarray | None) -> np.ndarray:
        nonlocal actions
        if copies == 1 and held[0, 0] and allowed is None and not policy.memory:  # nothing needs to see this step
            held[0, 0] -= 1
            return actions
        proposed = decide(obs, allowed)
        hold(held, np.atleast_2d(proposed), None if allowed is None else np.atleast_2d(allowed), layout, repeat)
        actions = held[:, 1:].reshape(proposed.shape).copy()
        return actions

    return decide if repeat == 1 else decide_and_hold
