"""An agent as one safetensors file: the part of a checkpoint that playing needs. Nothing in it is pickled."""

import json
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError, safe_open

from icm.errors import InputError
from icm.saving.checkpoints import FORMAT_VERSION
from icm.saving.migrations import migrated
from icm.saving.snapshots import Snapshot, checksum, restore_snapshot, take_snapshot
from icm.system.files import write_output

_DESCRIPTION, _CHECKSUM = "icm_agent", "sha256"


def write_agent_file(file: Path, step: int, state: dict[str, Any]) -> None:
    data, arrays = take_snapshot(_for_playing(state))
    description = json.dumps({"format_version": FORMAT_VERSION, "step": step, "state": data})
    metadata = {_DESCRIPTION: description, _CHECKSUM: checksum(description, arrays)}
    write_output(file, safetensors.numpy.save(arrays, metadata))


def read_agent_file(file: Path) -> tuple[int, dict[str, Any]]:
    """The step and the state, as a checkpoint gives them."""
    try:
        with safe_open(file, "numpy") as opened:
            metadata = opened.metadata() or {}
            description = metadata[_DESCRIPTION]
            arrays = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError) as error:
        raise InputError(
            f"{file} is not a run folder, or a whole agent file. `export DIR --agent FILE` writes one."
        ) from error
    if metadata.get(_CHECKSUM) != checksum(description, arrays):
        raise InputError(f"{file} is damaged: it does not match its checksum. Export or copy it again.")
    saved = json.loads(description)
    if saved["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{file} has format version {saved['format_version']}, which is newer than the version {FORMAT_VERSION} "
            "that this icm reads. Upgrade icm."
        )
    state = restore_snapshot(Snapshot(saved["state"], arrays))
    return saved["step"], migrated(state, saved["format_version"], saved["step"])


def _for_playing(state: dict[str, Any]) -> dict[str, Any]:
    """With the curiosity model, which a GIF charts, but without the episodes and transitions of training."""
    kept = {name: state[name] for name in ("settings", "spaces", "policy", "reward_normalizer")}
    collector = state["collector"]
    envs = [{"statistics": collector["envs"][0]["statistics"]}]
    kept["collector"] = {"envs": envs, "saw_action_masks": collector["saw_action_masks"]}
    kept["progress"] = {"successes": state["progress"]["successes"]}
    kept |= {name: state[name] for name in ("deterministic_success", "sampled_success")}
    kept["carried_state"] = state.get("carried_state")
    if "curiosity" in state:
        kept["curiosity"] = {name: part for name, part in state["curiosity"].items() if name != "replay"}
    return kept
