"""From what the user gave to settings whose names all exist, and that fit their environment."""

import logging
from contextlib import suppress
from typing import Any

from icm.config import Settings, SettingsDraft
from icm.config.adapt import LEARNED
from icm.config.exploration import StopSettings
from icm.config.schedule import ScheduleSettings
from icm.envs.faults import closing_env
from icm.envs.making import EnvFactory, find_task, find_wrapper, make_env
from icm.envs.registry import find_env
from icm.envs.stepping.episodes import Episodes
from icm.errors import IcmError, InputError, did_you_mean
from icm.saving.trust import require_trusted_files

MOST_STEPS = 10**7
_MAY_NOT_FIT = ("env.kwargs", "env.wrappers", "env.obs_kinds", "env.coordinates", "env.reward_weights")
# What a preset says about its own task, rather than about how to learn.
_OF_ITS_TASK = (
    *(*_MAY_NOT_FIT, "env.reward_names", "env.success_return"),
    *("policy.actor_keys", "estimator.keys", "guidance.priors", "evaluation.starts"),
)

_INPUT_KEYS = (
    *("env.normalize_obs", "env.frame_stack", "env.obs_kinds", "policy.hidden", "policy.zero_is_absent"),
    *("policy.standardize_images", "policy.center_images", "policy.image_activation", "policy.convolutions"),
    *("env.footprints", "policy.grid_convolutions", "policy.ram_bits", "env.read_text", "env.float_maps"),
    "policy.fine_images",
)

log = logging.getLogger(__name__)


def settle(
    draft: SettingsDraft, factory: EnvFactory | None = None, trust: bool = False, may_end_itself: bool = False
) -> Settings:
    """On a task that its own arguments and wrappers do not fit, a preset gives its recipe alone."""
    if may_end_itself:
        _without_a_budget(draft)
    require_trusted_files(draft, draft.resolve(), trust)
    settings = draft.resolve() if factory else check_env_names(draft.resolve())
    if settings.init_from:
        draft.prefer(_inputs_of(settings.init_from))
        settings = draft.resolve() if factory else check_env_names(draft.resolve())
    preset = draft.from_presets()
    if "env.id" not in preset or preset.keys().isdisjoint(_MAY_NOT_FIT):
        return settings
    if (not factory and _same_family(preset["env.id"], settings.env.id)) or _fits(settings, factory):
        return settings
    left_out = ", ".join(key for key in _OF_ITS_TASK if key in preset)
    log.warning("The preset's %s are for %s, and are left out.", left_out, preset["env.id"])
    settings = draft.resolve(without=_OF_ITS_TASK)
    return settings if factory else check_env_names(settings)


def _without_a_budget(draft: SettingsDraft) -> None:
    """Unless anything says when a run of the default method ends, it ends by itself."""
    settings = draft.resolve()
    is_told = (
        "total_steps" in draft.origins or settings.stop != StopSettings() or settings.schedule != ScheduleSettings()
    )
    learns = settings.has_default_method and settings.curiosity.extrinsic_weight and any(settings.exploration.switches)
    if learns and not is_told:
        draft.prefer({"total_steps": MOST_STEPS, "stop.by_itself": True})
    elif (
        settings.stop.by_itself
        and draft.is_from_an_argument("total_steps")
        and not draft.is_from_an_argument("stop.by_itself")
    ):
        draft.assign("stop.by_itself", False, draft.origins["total_steps"])


def check_env_names(settings: Settings) -> Settings:
    """Refuse an environment or wrapper that does not exist, and spell the id exactly."""
    env_id, _ = find_task(settings.env.id)
    for wrapper in settings.env.wrappers:
        find_wrapper(wrapper)
    if settings.adapt.model and not settings.adapt.learned:
        try:
            model_id, _ = find_env(settings.adapt.model)
        except InputError as error:
            hint = did_you_mean(settings.adapt.model, [LEARNED])
            raise InputError(f"adapt.model: {error}{hint}", error.frames) from error
        settings = settings.model_copy(update={"adapt": settings.adapt.model_copy(update={"model": model_id})})
    return settings.model_copy(update={"env": settings.env.model_copy(update={"id": env_id})})


def _inputs_of(source: str) -> dict[str, Any]:
    """The settings that say what a run's weights take in. If it cannot be read, starting from it says why."""
    from icm.runs.saved import SavedRun  # which loads torch

    with suppress(IcmError):
        saved = SavedRun(source).settings.model_dump()
        return {key: saved[key.partition(".")[0]][key.partition(".")[2]] for key in _INPUT_KEYS}
    return {}


def _same_family(presets_id: str, env_id: str) -> bool:
    """Then the settings stand, and an error in them is the user's to see."""
    return env_id == presets_id or any(
        env_id.startswith(prefix) and presets_id.startswith(prefix) for prefix in ("MiniGrid-", "ALE/", "PointMaze_")
    )


def _fits(settings: Settings, factory: EnvFactory | None) -> bool:
    with suppress(IcmError), closing_env(make_env(settings.env, factory)) as env:
        episodes = Episodes(env, settings.env, 0, 0)
        episodes.start()
        for keys in (settings.policy.actor_keys, settings.estimator.keys):
            episodes.spaces.observations.only(keys, "", 1)
        if settings.guidance.priors:
            from icm.assembly.parts import build_extra_losses, build_policy  # which load torch

            build_extra_losses(build_policy(episodes.spaces, settings, "cpu"), settings)
        return not settings.env.reward_weights or env.has_wrapper_attr("reward_space")
    return False
