"""The formats of saved settings. N.yaml holds the defaults of the older format N, with every later setting off.

So a default can change without reaching a saved run. The newest format needs no file: its runs name every setting.
Before a released default changes or a setting is added, write that file and raise FORMAT.
"""

from functools import cache
from pathlib import Path
from typing import Any

from icm.config.keys import all_keys
from icm.config.presets import presets, read_preset
from icm.config.section import is_section
from icm.config.yaml_text import Document, read_yaml_file
from icm.errors import InputError

FORMAT = 3
# Format 1 has no number. Its files are told from hand-written ones by naming all that the first of them did.
_FIRST_NAMES = {
    "": "total_steps engine device threads init_from",
    "env.": "id kwargs wrappers num_envs subprocesses max_episode_steps frame_stack obs_kinds normalize_obs "
    "normalize_reward success_return coordinates",
    "rollout.": "num_steps use_gae gamma gae_lambda",
    "policy.": "hidden log_std image_features encoder memory memory_size sequence_length previous_action",
    "ppo.": "epochs mini_batch_num lr lr_schedule clip value_clip value_coef entropy_coef max_grad_norm "
    "normalize_advantage",
    "curiosity.": "kind kwargs episodic ridge noveld scale clip normalize decay yields value_head gamma "
    "across_episodes extrinsic_weight features feature_size hidden ensemble_size forward_weight "
    "forward_trains_encoder lr epochs batch_size",
    "checkpoint.": "every_steps keep",
    "evaluation.": "every_steps episodes max_steps gif",
}
FIRST_KEYS = {section + name for section, names in _FIRST_NAMES.items() for name in names.split()}
# Settings that older files name, and that are no more. See `in_place_of`.
RETIRED = {"env.legacy", "curiosity.legacy"}
RETIRED |= {f"imitation.{name}" for name in ("weight", "value_weight", "steps", "episode_steps", "batch_size")}
_LEARNING_SWITCHES = [f"exploration.{name}" for name in ("returning", "backward_starts", "imitation", "hindsight")]


def read_format(given: Any, origin: str) -> int:
    if type(given) is not int or given < 1:
        raise InputError(
            f"{origin}: format must be a whole number from 1, not {given!r:.40}. In your own file, omit it."
        )
    if given > FORMAT:
        raise InputError(
            f"{origin}: format {given} is newer than the format {FORMAT} that this icm reads. Upgrade icm."
        )
    return given


@cache
def defaults_of(number: int) -> dict[str, Any]:
    """By dotted key."""
    document = read_yaml_file(Path(__file__).with_name(f"{number}.yaml"))
    base = document.value.pop("preset", None)
    return (flat_settings(read_preset(presets()[base])) if base else {}) | flat_settings(document)


def in_place_of(retired: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Today's settings for the retired ones that a file names. `given` has the others. All are by dotted key."""
    values = {}
    if retired.get("env.legacy"):  # format 2's mark on a run of format 1
        values = {key: defaults_of(1)[key] for key in ("env.masks", "env.adapters", "env.strict_spaces")}
        if given.get("env.success_at", "auto") == "auto":
            values["env.success_at"] = "last"
    if retired.get("imitation.weight") and not given.get("env.reward_weights"):
        values["exploration.imitation"] = True
    return values


def from_the_recipe(given: dict[str, Any]) -> dict[str, Any]:
    """What the switches of format 2's recipe come to in today's method. Both are by dotted key."""
    switches = {key: given.get(key, "auto") for key in _LEARNING_SWITCHES}
    # As under `classic` and `icm-alone`: where each part was chosen by hand, no critic is added.
    values: dict[str, Any] = {} if "auto" in switches.values() or "replay.ratio" in given else {"replay.ratio": 0}
    if given.get("env.reward_weights"):  # the followers need a single reward
        values |= {key: False for key, switch in switches.items() if switch is True}
    return values


def flat_settings(document: Document) -> dict[str, Any]:
    """One of our own files, whose keys are nested and exact, by dotted key."""
    flat: dict[str, Any] = {}
    for name, value in document.value.items():
        is_nested = is_section(all_keys()[name].annotation)
        flat |= {f"{name}.{key}": item for key, item in value.items()} if is_nested else {name: value}
    return flat


def filled(values: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Nested values, with each setting that they lack taken from `defaults`."""
    values = {name: dict(value) if isinstance(value, dict) else value for name, value in values.items()}
    for key, default in defaults.items():
        section, _, name = key.rpartition(".")
        (values.setdefault(section, {}) if section else values).setdefault(name, default)
    return values
