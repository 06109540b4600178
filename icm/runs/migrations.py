"""Bringing an older checkpoint's state up to the newest format. Its settings have config/formats/."""

from typing import Any

State = dict[str, Any]


def migrated(state: State, version: int) -> State:
    for migrate in (_to_format_2,)[version - 1 :]:
        migrate(state)
    return state


def _to_format_2(state: State) -> None:
    state["extra_steps"] = 0
    state["spaces"]["reads_mask_key"] = False
    state.setdefault("breakdown", {"reasons": []})
    for env in state["collector"]["envs"]:
        env |= {"statistics": [], "statistics_at_reset": []}
    curiosity = state.get("curiosity", {})
    if curiosity:
        curiosity.setdefault("reads_all", True)  # the earliest runs read their goals too
    for learner in (state["ppo"], curiosity, curiosity.get("places", {}), state.get("adapt", {}).get("residual", {})):
        if learner:
            learner["optimizer"]["sizes"] = None  # its moments lie in the order of the module's parameters
