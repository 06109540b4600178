"""What the first steps decide about the replay learner: the action's repeat, the discount, and its arithmetic.

A critic values every choice in one pass. It must climb towards a body's actions, which are all continuous, by their
slope, and that takes a larger network, more rows and a clearer signal.
"""

import math
from typing import NamedTuple

import numpy as np

from icm.config import Settings
from icm.config.constants import CONSTANTS
from icm.config.settings import USUAL_GAMMA
from icm.experience.store import STEP, TERMINAL, Experience
from icm.nets.encoders import hidden_sizes
from icm.nets.policy import Policy

FEWEST_MOVES = 100
TINY = 1e-12


class Plan(NamedTuple):
    ratio: float  # rows learned for each step
    gamma: float  # for one step of the environment
    action_repeat: int
    noise_correlation: float  # from one decision to the next
    n_step: int  # in decisions
    learning_rate: float
    steady_updates: float  # after so many, that rate falls as 1 / sqrt(updates), to average out luck
    target_rate: float
    averaged_updates: float  # over which the policy's weights are averaged for playing
    caution: float  # how much more a value that is too high counts than one that is too low


def make_plan(settings: Settings, policy: Policy, experience: Experience, episode_steps: float) -> Plan:
    """The store holds near-random play, whose episodes take so many steps as a rule."""
    rows, own = np.arange(experience.first, experience.end), CONSTANTS
    kinds = experience.steps.take("kind", rows)
    change, repeat, is_body = np.inf, policy.action_repeat, not policy.spaces.actions.choices
    if policy.spaces.actions.num_continuous and "vector" in experience.seen.columns:
        change = step_change(experience.seen.take("vector", rows), kinds == STEP)
    if is_body and settings.policy.action_repeat == "auto" and not settings.init_from:
        most = min(episode_steps // own.fewest_decisions, own.most_action_repeat)
        repeat = int(max(min(round(own.change_per_decision / change), most), 1))
        if repeat > 1:  # a signal that must be answered at once may lie among slow amounts
            repeat = int(min(repeat, 1 + own.surprise_per_decision / _surprise(experience, rows[kinds == STEP])))
    plan = Plan(
        ratio=0.0,
        gamma=USUAL_GAMMA,
        action_repeat=repeat,
        noise_correlation=max(1 - change, 0.0) ** repeat,
        n_step=own.n_step,
        learning_rate=own.replay_learning_rate,
        steady_updates=own.steady_updates,
        target_rate=own.target_rate,
        averaged_updates=0.0,
        caution=0.0,
    )
    if is_body:
        terminates, pays_on_the_way = bool((kinds == TERMINAL).any()), experience.reward_range.high > 0
        plan = _for_a_body(plan, episode_steps / repeat, terminates, pays_on_the_way)
    return as_set(plan, settings, policy)


def _for_a_body(plan: Plan, decisions: float, terminates: bool, pays_on_the_way: bool) -> Plan:
    """Where episodes end by themselves, their length so far says nothing of how long a good one takes."""
    own = CONSTANTS
    horizon = own.open_horizon if terminates else float(np.clip(own.horizon_share * decisions, *own.horizons))
    return plan._replace(
        gamma=(1 - 1 / horizon) ** (1 / plan.action_repeat),
        n_step=own.open_n_step if terminates else min(math.ceil(horizon / own.horizons[0]), own.body_n_step),
        learning_rate=own.body_learning_rate,
        steady_updates=own.body_steady_updates,
        target_rate=own.open_target_rate if terminates else own.body_target_rate,
        averaged_updates=own.body_averaged_updates,
        caution=own.open_caution if terminates and pays_on_the_way else 0.0,  # a lone prize bounds the values tightly
    )


def as_set(plan: Plan, settings: Settings, policy: Policy) -> Plan:
    """With what follows from settings that may be edited before a resume."""
    own, ratio = CONSTANTS, settings.replay.ratio
    if ratio == "auto":
        ratio = own.body_replay_ratio
        if policy.spaces.actions.choices:
            hidden = hidden_sizes(policy.spaces.observations, settings.policy)
            weights = int(np.dot([policy.critic_width.total, *hidden], [*hidden, 1]))
            ratio = min(max(own.replay_weights_per_step / weights, own.least_replay_ratio), own.replay_ratio)
        ratio *= 1 if settings.env.cost == "cheap" else own.dear_arithmetic
        ratio *= min(own.replay_copies / settings.env.num_envs, 1)  # or steps come far faster than it can learn
    return plan._replace(ratio=ratio, gamma=plan.gamma if settings.rollout.gamma == "auto" else settings.gamma)


def step_change(vectors: np.ndarray, is_step: np.ndarray) -> float:
    """How far a step moves an amount, beside that amount's spread within an episode: the geometric mean over all.

    About 1.4 if each step is a fresh draw. Amounts that seldom move are left out, and with none left it is infinite.
    """
    moves = np.diff(vectors, axis=0)[is_step[:-1]].astype(np.float64)
    moving = (moves != 0).sum(0) >= max(len(moves) / 2, FEWEST_MOVES)
    if not moving.any():
        return np.inf
    traces = np.split(vectors[:, moving].astype(np.float64), np.flatnonzero(~is_step[:-1]) + 1)
    spread = np.concatenate([trace - trace.mean(0) for trace in traces]).std(0)
    return float(np.exp(np.log(np.sqrt(np.square(moves[:, moving]).mean(0)) / spread).mean()))


def _surprise(experience: Experience, rows: np.ndarray) -> float:
    """The largest share of any input's variance that is new in a step: no linear function of the last one gives it."""

    def inputs(places: np.ndarray) -> np.ndarray:
        return np.concatenate([part for part in experience.observations(places).values() if part.ndim == 2], axis=1)

    actions = experience.steps.take("action", rows).clip(*experience.spaces.actions.continuous_limits)
    before, after = (side.astype(np.float64) for side in (np.hstack([inputs(rows), actions]), inputs(rows + 1)))
    before, after = ((side - side.mean(0)) / (side.std(0) + TINY) for side in (before, after))
    return float((after - before @ np.linalg.lstsq(before, after)[0]).var(0).max()) + TINY
