"""From settings to a trainer that is ready for its first update."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

from icm.agents.agent import fitting_weights, read_checkpoint, saved_settings, saved_statistics
from icm.config import Settings
from icm.envs.making import EnvFactory
from icm.envs.spaces.spaces import Spaces
from icm.envs.stepping.opening import open_envs
from icm.errors import InputError
from icm.nets.policy import Policy
from icm.rollout.collector import require_room_for_rollout
from icm.system.devices import choose_device
from icm.system.resources import keep_freed_memory, limited_threads
from icm.system.seeding import stream_seed
from icm.training import Trainer

log = logging.getLogger(__name__)


def build_policy(spaces: Spaces, settings: Settings) -> Policy:
    large_network = bool(spaces.observations.images or settings.policy.encoder)
    return Policy(spaces, settings).to(choose_device(settings.device, large_network))


@contextmanager
def open_trainer(
    settings: Settings, factory: EnvFactory | None = None, build_spare: EnvFactory | None = None
) -> Iterator[Trainer]:
    """A trainer with fresh weights. Follow with `start` or `restore`. Leaving closes the environments."""
    opening = open_envs(settings.env, stream_seed(settings.seed, "episodes"), factory, build_spare)
    # The second limit is for any BLAS that the environment loaded.
    with limited_threads(settings.threads), opening as envs, limited_threads(settings.threads):
        policy = build_policy(envs.spaces, settings)
        require_room_for_rollout(policy, settings)
        if envs.spaces.observations.images:
            keep_freed_memory()
        for name, type_name in envs.spaces.left_out().items():
            if settings.env.obs_kinds.get(name) != "ignore":
                log.warning("The observation's '%s' (%s) cannot be encoded, and is left out.", name, type_name)
        yield Trainer(settings, policy, envs)


def start(trainer: Trainer) -> None:
    """Begin at step 0, from another run's weights and statistics if `init_from` names one."""
    if source := trainer.settings.init_from:
        state = read_checkpoint(source)
        trainer.policy.spaces.require_same_as(Spaces.from_state(state["spaces"]), f"init_from: {source}")
        theirs = saved_settings(state)
        _require_same_inputs(trainer, theirs, source)
        with fitting_weights(f"init_from: {source}"):
            trainer.policy.load_state_dict(state["policy"])
        if statistics := saved_statistics(state):
            trainer.collector.envs.call("rewind", statistics)
        # Values only stay true if rewards keep their scale.
        trainer.reward_normalizer.moments.load_state_dict(state["reward_normalizer"]["moments"])
        same_keys = set(theirs.curiosity.keys) == set(trainer.settings.curiosity.keys)
        if (
            trainer.curiosity
            and "curiosity" in state
            and not (same_keys and trainer.curiosity.adopt(state["curiosity"]))
        ):
            log.warning("The curiosity model in %s has another shape or other keys, so a fresh one is used.", source)
    trainer.collector.start()


def _require_same_inputs(trainer: Trainer, theirs: Settings, source: str) -> None:
    """Weights of the right shape may still have been trained on something else."""
    for key in ("env.normalize_obs", "policy.zero_is_absent", "policy.standardize_images", "policy.image_activation"):
        if (wanted := attrgetter(key)(theirs)) != attrgetter(key)(trainer.settings):
            raise InputError(f"init_from: the weights in {source} need {key}={str(wanted).lower()}.")
    if theirs.policy.convolutions != trainer.settings.policy.convolutions:
        raise InputError(f"init_from: the weights in {source} need the policy.convolutions of its config.yaml.")
    layout = trainer.policy.spaces.observations
    for key in ("policy.actor_keys", "policy.critic_keys", "estimator.keys"):
        wanted, given = attrgetter(key)(theirs), attrgetter(key)(trainer.settings)
        if layout.only(wanted, key, 1).kinds != layout.only(given, key, 1).kinds:
            raise InputError(f"init_from: the weights in {source} need {key}=[{','.join(wanted)}].")


def restore(trainer: Trainer, state: dict[str, Any]) -> None:
    trainer.policy.spaces.require_same_as(Spaces.from_state(state["spaces"]), "This run")
    trainer.load_state_dict(state)
