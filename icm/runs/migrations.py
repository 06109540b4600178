"""Bringing an older checkpoint's state up to the newest format. Its settings have config/formats/."""

from typing import Any

State = dict[str, Any]


def migrated(state: State, version: int, step: int) -> State:
    for migrate in (_to_format_2,)[version - 1 :]:
        migrate(state, step)
    return state


def _to_format_2(state: State, step: int) -> None:
    state["progress"] = {
        "step": step,
        "updates": state.pop("updates"),
        "episodes": state.pop("episodes"),
        "returns": state.pop("recent_returns"),
        "successes": [],
        "breakdown": state.pop("breakdown", {"reasons": []}),
    }
    if "imitation" in state["ppo"]:
        state["memory"] = state["ppo"].pop("imitation")
    state["collector"]["memory"] *= state["collector"]["masks"]
    state["spaces"]["reads_mask_key"] = False
    for env in state["collector"]["envs"]:
        env |= {"statistics": [], "statistics_at_reset": [], "seed": None, "replayed": 0}
    curiosity = state.get("curiosity", {})
    if curiosity:
        curiosity.setdefault("reads_all", True)  # the earliest runs read their goals too
    for learner in (state["ppo"], curiosity, curiosity.get("places", {}), state.get("adapt", {}).get("residual", {})):
        if learner:
            learner["optimizer"]["sizes"] = None  # its moments lie in the order of the module's parameters
