"""Faults that a run's logs give away, each with a command to try. A healthy run has none."""

import math

import numpy as np

from icm.analysis.runs import Run
from icm.analysis.scores import WINDOW, first_return, recent_means
from icm.analysis.shortfalls import Diagnosis, anew, longer, shortfall
from icm.config.constants import CONSTANTS
from icm.config.exploration import CLASSIC_SCALE

_FEWEST_UPDATES = 4  # before which nothing has settled
_DROWNING_RATIO = 3.0
_ADVISED_RATIO = 0.2  # about what the default scale gives on tasks that pay at every step
_COLLAPSED_SPREAD = 0.1  # of the features' first spread
_FEWEST_INVERSE_STEPS = 80  # of Adam, which a sound inverse model needs to get off the ground
_SKILL_AT_CHANCE = 0.1  # the share of the way from chance to always right
_FROZEN_CHOICES = 0.05  # nats: of two actions, one is taken 99 times in 100
_FROZEN_GAUSSIAN = -1.5  # nats for each continuous value: a spread of about 0.05
_FIRST_BETA = 0.616  # the entropy of an untrained Beta action
_UNIT_GAUSSIAN = 0.5 * math.log(2 * math.pi * math.e)


def diagnose(run: Run) -> list[Diagnosis]:
    """The likeliest cause comes first. More steps cure no fault, so they come last."""
    checks = (_no_reward, _bonus_drowns, _bonus_clipped, _features_collapsed, _inverse_at_chance, _entropy_collapsed)
    short, has_team = shortfall(run), len(run.logged("exploration/policy_share")) > 0
    if short and has_team:  # the faults below are the curious policy's, and it is one of several
        return [short, *filter(None, (check(run) for check in checks[1:]))]
    faults = [diagnosis for check in checks if (diagnosis := check(run))]
    return sorted(filter(None, [short, *faults]), key=lambda diagnosis: diagnosis.cause == "still_improving")


def _scale(run: Run) -> float:
    scale = run.settings.curiosity.scale
    return (CONSTANTS.bonus_scale if run.settings.has_default_method else CLASSIC_SCALE) if scale == "auto" else scale


def _no_reward(run: Run) -> Diagnosis | None:
    lowest, highest = run.logged("reward/min"), run.logged("reward/max")
    curiosity, goal = run.settings.curiosity, run.settings.env.success_return
    if not (len(lowest) and len(highest)) or highest.max() > 0 or run.ever_succeeded or not curiosity.extrinsic_weight:
        return None
    # Rewards that are never positive can still be informative: Pendulum's vary, and MountainCar's end sooner.
    if lowest.min() == highest.max() == 0:
        evidence = f"All {run.steps:,} steps paid 0."
    elif lowest.min() == highest.max() and len(np.unique(run.episodes["length"])) <= 1:
        evidence = f"All {run.steps:,} steps paid {highest.max():g}, and no episode ended sooner than the others."
    elif run.reports_success and (highest.max() == 0 or (goal or 0) > 0):
        evidence = f"In {run.steps:,} steps the agent met only costs, and no episode succeeded."
    else:
        return None
    command = longer(run, evidence).command
    if curiosity.kind == "none":
        command = anew(run, "curiosity.kind=icm")
    elif lowest.min() < highest.max() and run.settings.env.normalize_reward:
        evidence += " Normalising makes even tiny costs outweigh the bonus."
        command = anew(run, "env.normalize_reward=false")
    return Diagnosis("no_reward", "No reward was ever seen", evidence, command)


def _bonus_drowns(run: Run) -> Diagnosis | None:
    if run.summary.get("agent") and run.summary["agent"]["source"] != "curious":  # it learned with no bonus
        return None
    names = ("curiosity/bonus_abs_mean", "reward/trained_abs_mean", "reward/max")
    bonus, reward, largest = (_last_part(_while_bonus_lasted(run, name), 2) for name in names)
    if not (len(bonus) and reward.any()) or _no_reward(run):
        return None
    # While rewards are still rare, the bonus is meant to lead. In a task that has prizes, costs do not count.
    paid = largest if (run.progress["reward/max"] > 0).any() else reward
    ratio, seldom_won = bonus.mean() / reward.mean(), run.reports_success and not _mostly_succeeds(run)
    if (paid > 0).sum() < 0.75 * len(paid) or ratio < _DROWNING_RATIO * (10 if seldom_won and _pays_rarely(run) else 1):
        return None
    return Diagnosis(
        "bonus_drowns",
        "The bonus drowns the reward",
        f"In the later half of the steps that had one, it was {ratio:,.1f} times the size of the reward.",
        anew(run, f"curiosity.scale={_gentler_scale(run, ratio):.1g}"),
    )


def _pays_rarely(run: Run) -> bool:
    """Whether every rollout has steps that pay nothing, and none that cost."""
    return not run.logged("reward/min").any()


def _mostly_succeeds(run: Run) -> bool:
    return bool((run.episodes["success"][-WINDOW:] > 0).mean() >= 0.5)


def _gentler_scale(run: Run, ratio: float) -> float:
    curiosity = run.settings.curiosity
    scale = _scale(run) * _ADVISED_RATIO / ratio
    # The clip hides how large the bonus was. A normalised one is about as large as its scale.
    return scale if curiosity.normalize == "none" else scale * min(1, curiosity.clip / (_scale(run) or 1))


def _bonus_clipped(run: Run) -> Diagnosis | None:
    clipped, curiosity = _while_bonus_lasted(run, "curiosity/bonus_clip_fraction"), run.settings.curiosity
    if not len(clipped) or clipped.mean() < 0.5:
        return None
    if curiosity.normalize == "none":
        remedy = f"curiosity.normalize=centred curiosity.scale={min(0.01, curiosity.clip / 5):.1g}"
    elif curiosity.clip < 1 and _scale(run) <= 0.2:
        remedy = "curiosity.clip=1"
    else:
        remedy = f"curiosity.scale={min(0.01, curiosity.clip / 5):.1g}"
    return Diagnosis(
        "bonus_clipped",
        "The bonus is mostly clipped",
        f"{clipped.mean():.0%} of steps hit the clip of {curiosity.clip:g}, which makes new places look alike.",
        anew(run, *remedy.split()),
    )


def _features_collapsed(run: Run) -> Diagnosis | None:
    late, curiosity = _later(run, "curiosity/feature_std", 4), run.settings.curiosity
    if curiosity.features != "inverse" or not len(late):
        return None
    first, last = run.logged("curiosity/feature_std")[0], np.median(late)
    # An agent that stands still sees features that do not vary, however sound they are.
    if last >= _COLLAPSED_SPREAD * first or (_frozen_policy(run) and not curiosity.forward_trains_encoder):
        return None
    if curiosity.forward_trains_encoder:
        remedy = "curiosity.forward_trains_encoder=false"
    else:
        remedy = f"curiosity.lr={curiosity.lr / 10:.1g}"
    return Diagnosis(
        "features_collapsed",
        "The features collapsed",
        f"Their spread fell from {first:.2g} to {last:.2g}, so all states look alike to the bonus.",
        anew(run, *remedy.split()),
    )


def _inverse_at_chance(run: Run) -> Diagnosis | None:
    accuracy, chance = (_later(run, f"curiosity/inverse_{name}", 4) for name in ("accuracy", "chance"))
    curiosity = run.settings.curiosity
    if curiosity.features != "inverse" or not (len(accuracy) and len(chance)):
        return None
    batches = math.ceil(run.settings.steps_per_update / curiosity.batch_size)
    if len(run.progress["step"]) * curiosity.epochs * batches < _FEWEST_INVERSE_STEPS:
        return None
    right, guessing = accuracy.mean(), chance.mean()
    # When one action dominates, there is little to do better than guessing it.
    if guessing > 0.75:
        return None
    # Even an untrained model can be a little above chance, where the action follows from the state.
    untrained = curiosity.forward_weight == 1 or curiosity.lr == 0
    if (right - guessing) / (1 - guessing) > _SKILL_AT_CHANCE * (3 if untrained else 1):
        return None
    if curiosity.forward_weight == 1:
        remedy = "curiosity.forward_weight=0.2"
    elif not 1e-4 <= curiosity.lr <= 1e-2:
        remedy = "curiosity.lr=0.001"
    elif len(run.logged("exploration/cells")):  # walks explore where actions do not show
        return None
    else:
        remedy = "curiosity.features=random"
    return Diagnosis(
        "inverse_at_chance",
        "The inverse model is at chance",
        f"It names {right:.0%} of actions, and guessing the commonest gets {guessing:.0%}, so the features learn "
        "nothing from it. Actions may not show in the next observation.",
        anew(run, *remedy.split()),
    )


def _entropy_collapsed(run: Run) -> Diagnosis | None:
    if not (_frozen_policy(run) and _stuck(run)):
        return None
    ppo, entropy = run.settings.ppo, run.logged("ppo/entropy")
    remedy = f"ppo.entropy_coef={max(0.01, 3 * ppo.entropy_coef):.2g}"
    if entropy[0] < 0:
        remedy = "policy.log_std=0"
    elif ppo.lr > 3e-3:
        remedy += " ppo.lr=0.0003"
    return Diagnosis(
        "entropy_collapsed",
        "The entropy collapsed",
        f"It is down to {entropy[-1]:.2g} nats with the task not learned, so the policy has stopped exploring.",
        anew(run, *remedy.split()),
    )


def _frozen_policy(run: Run) -> bool:
    if not len(late := _later(run, "ppo/entropy", 4)):
        return False
    entropy = run.logged("ppo/entropy")
    if entropy.min() >= 0:
        return bool(np.median(late) < _FROZEN_CHOICES)
    # Only continuous actions go below zero, and the first entropy tells how many there are.
    each = _FIRST_BETA if run.settings.policy.distribution == "beta" else _UNIT_GAUSSIAN + run.settings.policy.log_std
    actions = max(1, round(entropy[0] / each)) if abs(each) > 0.1 else 1
    return bool(np.median(late) < _FROZEN_GAUSSIAN * actions)


def _stuck(run: Run) -> bool:
    """A policy that has learned its task is right to be sure of itself."""
    returns = run.episodes["return"]
    if _no_reward(run):
        return True
    if not len(returns) or run.settings.init_from or _mostly_succeeds(run):
        return False
    start, late = first_return(run), returns[run.episodes["step"] > 0.75 * run.steps][-WINDOW:]
    gain = (late.mean() if len(late) else returns[-1]) - start
    peak = recent_means(returns)[min(WINDOW, len(returns)) - 1 :].max() - start
    return bool(np.ptp(returns) > 0 and (gain < 0.15 * (returns.max() - start) or gain < 0.5 * peak))


def _while_bonus_lasted(run: Run, name: str) -> np.ndarray:
    """A bonus may decay to nothing long before the run ends."""
    values = run.progress[name]
    return values[np.isfinite(values) & (run.progress["curiosity/bonus_abs_mean"] > 0)]


def _later(run: Run, name: str, parts: int) -> np.ndarray:
    return _last_part(run.logged(name), parts)


def _last_part(values: np.ndarray, parts: int) -> np.ndarray:
    """The last of so many parts of the run; nothing if it has only begun."""
    return values[-math.ceil(len(values) / parts) :] if len(values) >= _FEWEST_UPDATES else values[:0]
