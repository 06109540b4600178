"""What a batched simulator changes in a run's settings."""

import logging

from icm.config import Settings
from icm.config.settings import RolloutSettings
from icm.envs.stepping.copies import Envs
from icm.errors import InputError

FEWEST_STEPS = 16  # of each copy in a rollout; with fewer, returns are little but the critic's guess

log = logging.getLogger(__name__)


def fitted_to_batch(settings: Settings, envs: Envs) -> Settings:
    """The copies share the default rollout between them, so that an update comes as often as with one."""
    needing_one_copy = {
        "exploration.returning": settings.exploration.returning is True,
        "exploration.backward_starts": settings.exploration.backward_starts is True,
        "--until-solved (stop.success_rate)": settings.stop.success_rate,
        "env.coordinates": settings.env.coordinates not in ((), ("auto",)),
    }
    for name, is_set in needing_one_copy.items():
        if is_set:
            raise InputError(
                f"{name} needs to handle one copy by itself, and {settings.env.id} is a batched simulator. "
                "Leave it out, or give a factory that builds one environment."
            )
    count, rollout = envs.settings.num_envs, settings.rollout
    if settings.env.num_envs != count and rollout.num_steps == RolloutSettings().num_steps:
        rollout = rollout.model_copy(update={"num_steps": max(-(-rollout.num_steps // count), FEWEST_STEPS)})
    log.warning(
        "A batched simulator: each of its %d copies takes %d steps an update. Nothing is replayed, so there is no "
        "returning or backward start, and a resumed run begins new episodes.",
        count,
        rollout.num_steps,
    )
    return settings.model_copy(update={"env": envs.settings, "rollout": rollout})
