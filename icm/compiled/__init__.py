"""Numba routines for small networks, on NumPy views of torch's weights. Their gradients are derived by hand.

Kernels use plain loops rather than array expressions and slice assignments, which take seconds to compile.

This file lists what they support. A part of the policy or a PPO setting that it does not name is left to torch.
"""

import importlib.util
from collections.abc import Callable
from typing import Any

import torch

from icm.config.settings import PPOSettings
from icm.nets.dense import MLP
from icm.nets.encoders import Encoder
from icm.nets.policy import Policy

LARGEST_MEMORY = 128  # the kernels go row by row, so a wider layer is left to torch, which batches sequences


def _unless_whole(view: Any) -> str | None:
    return None if view.is_whole else "the actor or the critic reads only part of the observation"


def _unless_plain(encoder: Any) -> str | None:
    if type(encoder) is not Encoder:
        return "the policy has a custom encoder"
    if len(encoder.grids) > 1:
        return "policy.grid_convolutions reads several grids"
    return "the observation holds an image" if encoder.images else None


# Each part of a policy that the kernels know, and what may still stand in their way.
_PARTS: dict[str, Callable[[Any], str | None]] = {
    "encoder": _unless_plain,
    "actor_view": _unless_whole,
    "critic_view": _unless_whole,
    "tower_view": _unless_whole,
    "bits": lambda bits: "the observation is RAM, which is read bit by bit",
    "actor": lambda actor: None if type(actor) is MLP else "env.footprints is set",
    **dict.fromkeys(("normalizer", "distribution", "memory", "critic", "critic_encoder"), lambda part: None),
}
_PPO_SETTINGS = {
    *("epochs", "mini_batch_num", "lr", "lr_schedule", "clip", "value_clip", "value_coef", "entropy_coef"),
    *("max_grad_norm", "normalize_advantage", "advantage_floor", "max_kl", "noise_scale"),
}


def _has_grids(policy: Policy) -> bool:
    return bool(getattr(policy.encoder, "grids", None))


def why_no_kernels(device: torch.device) -> str | None:
    if device.type != "cpu":
        return f"the device is {device}"
    return "Numba is not installed" if importlib.util.find_spec("numba") is None else None


def why_not_dense(policy: Policy, ignored: tuple[str, ...] = ()) -> str | None:
    """What the kernels lack for this policy, on any device."""
    parts = {name: part for name, part in policy.named_children() if name not in ignored}
    reasons = [f"the policy has a {'state ' * (name == 'estimator')}{name}" for name in parts if name not in _PARTS]
    reasons += filter(None, (objection(parts[name]) for name, objection in _PARTS.items() if name in parts))
    reasons += ["policy.grid_convolutions is set beside a recurrent layer"] * bool(policy.memory and _has_grids(policy))
    return reasons[0] if reasons else None


def why_no_replay(policy: Policy) -> str | None:
    """Those kernels can also choose among the columns of a vector. They have no convolutions."""
    if _has_grids(policy):
        return "policy.grid_convolutions is set"
    is_vector = list(policy.spaces.observations.parts) == ["vector"]
    return why_not_dense(policy, ("actor_view", "critic_view") if is_vector else ())


def why_no_actor(policy: Policy) -> str | None:
    return why_not_dense(policy) or why_no_kernels(policy.device)


def why_no_updater(policy: Policy, settings: PPOSettings) -> str | None:
    if reason := why_no_actor(policy):
        return reason
    if policy.memory and policy.memory.size > LARGEST_MEMORY:
        return f"the memory has more than {LARGEST_MEMORY} units"
    if settings.kl_target is not None:
        return "the KL is measured at every minibatch"
    return next((f"ppo.{name} is set" for name, value in settings if value and name not in _PPO_SETTINGS), None)
