"""From settings to the parts of a trainer. Each part is handed its own section, or plain values."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from icm.assembly.overlap import Overlap
from icm.config import Settings
from icm.config.constants import CONSTANTS
from icm.curiosity.curiosity import Curiosity
from icm.curiosity.inputs import Blueprint
from icm.envs.spaces.spaces import Spaces
from icm.envs.stepping.copies import Envs
from icm.envs.stepping.routes import Trace
from icm.errors import InputError
from icm.maths.normalize import ReturnScaler, RewardNormalizer
from icm.nets.adam import FlatAdam
from icm.nets.policy import Policy
from icm.ppo.engines import choose_actor
from icm.ppo.estimation import EstimatorLoss
from icm.ppo.extra_loss import ExtraLoss
from icm.ppo.guidance import GuidanceLoss
from icm.ppo.ppo import PPO
from icm.rollout.collector import Collector, Guest
from icm.rollout.rewards import RewardScaler
from icm.rollout.skipping import ResetSkippingCollector
from icm.rollout.storage import RolloutStorage
from icm.system.devices import choose_device
from icm.system.frames import has_room
from icm.system.imports import require_extra
from icm.system.resources import available_memory, format_bytes

WORKING_COPIES = 3  # an update also holds the next observations, and normalised copies

log = logging.getLogger(__name__)


class Additions(NamedTuple):
    """Parts from outside. A bonus needs no entry, since `curiosity.kind` can name its class."""

    guest: Guest | None = None
    extra_losses: Sequence[Callable[[Policy], ExtraLoss]] = ()


def build_policy(spaces: Spaces, settings: Settings, device: str | None = None) -> Policy:
    policy = Policy(
        spaces, settings.policy, settings.estimator, settings.streams, settings.env.normalize_obs, settings.seed
    )
    policy.wants_cuda_graphs = settings.cuda_graphs
    large_network = bool(spaces.observations.images or settings.policy.encoder)
    return policy.to(choose_device(device or settings.device, large_network))


def keeps_observations_on_gpu(envs: Envs, policy: Policy, settings: Settings) -> bool:
    """Those of a simulator that lives there, and a batch's pictures, which cost less to send than to file."""
    if policy.device.type != "cuda" or envs.can_replay or "words" in policy.spaces.observations.kinds.values():
        return False
    if envs.gpu:
        return choose_device(envs.gpu, True) == policy.device
    size = build_storage(policy, settings, "meta", torch.device("meta")).nbytes
    return bool(policy.spaces.observations.images) and has_room(WORKING_COPIES * size, policy.device)


def build_collector(envs: Envs, ppo: PPO, settings: Settings) -> tuple[Collector, Overlap | None]:
    new = ResetSkippingCollector if envs.spends_steps_on_resets else Collector
    if not settings.rollout.overlap or ppo.policy.device.type != "cpu":
        return new(envs, ppo.storage, ppo.engine.actor, settings.seed, settings.total_steps), None
    acting = build_policy(envs.spaces, settings, "cpu")
    storage = build_storage(acting, settings)
    actor = choose_actor(acting, FlatAdam(acting), storage, settings.engine != "torch")
    collector = new(envs, storage, actor, settings.seed, settings.total_steps)
    return collector, Overlap(collector, acting, ppo.policy, ppo.storage)


def build_curiosity(policy: Policy, settings: Settings) -> Curiosity | None:
    if settings.curiosity.kind == "none":
        return None
    compiled = settings.engine != "torch"
    where = policy.device, compiled, settings.cuda_graphs
    blueprint = Blueprint(policy.spaces, settings.curiosity, settings.policy, settings.env.num_envs, *where)
    curiosity = Curiosity(blueprint, policy.normalizer, settings.seed, settings.schedule.bonus)
    if settings.has_default_method:
        curiosity.scaler.auto_scale = CONSTANTS.bonus_scale
        curiosity.scaler.auto_decay = 1.0 if settings.curiosity.extrinsic_weight else 0.0
    return curiosity


def build_reward_scaler(settings: Settings) -> RewardScaler:
    env, gamma = settings.env, settings.gamma
    normalizer = RewardNormalizer(env.num_envs, gamma)
    if settings.has_default_method and env.normalize_reward == "auto":
        normalizer = ReturnScaler(env.num_envs, gamma, CONSTANTS.return_size)
    return RewardScaler(env, normalizer, settings.curiosity.extrinsic_weight)


def build_extra_losses(policy: Policy, settings: Settings) -> list[ExtraLoss]:
    losses: list[ExtraLoss] = []
    if settings.estimator.keys:
        losses.append(EstimatorLoss(policy, settings.estimator))
    if settings.guidance.priors:
        losses.append(GuidanceLoss(policy, settings.guidance))
    return losses


def read_dataset(spaces: Spaces, settings: Settings) -> list[Trace]:
    require_extra("minari", "minari", "imitation.dataset")
    from icm.agents.dataset_reading import read_demonstrations

    name = str(settings.imitation.dataset)
    traces = read_demonstrations(name, spaces, settings.exploration.memory_mb * 1e6 / 4)
    lowest, highest = traces[-1].rewards.sum(), traces[0].rewards.sum()
    log.warning("Learning from %d episode(s) of %s, with returns of %.4g to %.4g.", len(traces), name, lowest, highest)
    return traces


def build_storage(
    policy: Policy, settings: Settings, device: str = "cpu", obs_device: torch.device | None = None
) -> RolloutStorage:
    """On the `meta` device it allocates nothing, and still knows its size."""
    spaces = policy.spaces
    parts = {
        name: (shape, torch.from_numpy(np.zeros(0, dtype)).dtype)
        for name, (shape, dtype) in spaces.observations.parts.items()
    }
    return RolloutStorage(
        settings.rollout.num_steps,
        settings.ppo.mini_batch_num,
        parts,
        num_envs=settings.env.num_envs,
        num_streams=len(policy.streams),
        action_size=spaces.actions.size,
        action_dtype=torch.float32,
        num_choices=spaces.actions.num_choices,
        memory_size=policy.state_size,
        distribution_size=0 if settings.ppo.kl_target is None else policy.distribution.recorded_size,
        bonus_clip=settings.curiosity.clip,
        device=device,
        stacks={} if obs_device else {leaf.part: spaces.observations.frames for leaf in spaces.observations.images},
        obs_device=obs_device,
    )


def require_room_for_rollout(policy: Policy, settings: Settings) -> None:
    whole_stacks = build_storage(policy, settings, "meta", torch.device("meta"))  # as cells read them
    needed, available = WORKING_COPIES * whole_stacks.nbytes, available_memory()
    if needed > available:
        raise InputError(
            f"A rollout of {settings.steps_per_update:,} steps needs about {format_bytes(needed)} of memory, and "
            f"{format_bytes(available)} is free. Lower rollout.num_steps or env.num_envs, or shrink the observations."
        )
