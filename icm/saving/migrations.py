"""Bringing an older checkpoint's state up to the newest format. Its settings have config/formats/."""

import math
from statistics import fmean
from typing import Any

import numpy as np
import torch

from icm.config.loading import settings_from_yaml, settings_to_yaml
from icm.curiosity.inputs import curious_keys
from icm.envs.spaces.readings import Readings
from icm.envs.spaces.spaces import Spaces
from icm.envs.stepping.episodes import without_replay
from icm.experience.ring import Piece
from icm.experience.store import NO_ROUTE, PAUSE, StoredEpisode, episodes_state
from icm.maths.normalize import RunningMoments

State = dict[str, Any]


def migrated(state: State, version: int, step: int) -> State:
    for migrate in (_to_format_2, _to_format_3)[version - 1 :]:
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


def _to_format_3(state: State, step: int) -> None:
    """The recipe's one policy becomes the curious policy and the agent. What it had found moves into the store."""
    recipe = state.pop("recipe", {})
    explorer = recipe.get("explorer", {})
    tries = explorer.get("deterministic")
    state["deterministic_success"] = fmean(tries) if tries else None
    state["sampled_success"] = fmean(map(bool, state["progress"]["successes"] or [False]))
    for weights in (state["policy"], state["collector"].get("acting", {})):
        weights["_extra_state"] = {
            "action_repeat": 1,
            "noise_correlation": 0.0,
            "breaks_loops": False,
            "marked": {},
            "relative_goal": False,
        }
    state["collector"] |= {"held": 0, "practising": []}
    envs = state["collector"]["envs"]
    envs[:] = [without_replay(env) if env.get("replayed") else env for env in envs]  # it is no whole episode
    for env in envs:
        env |= {"has_seen_flag": False, "drops_unfit_mask": True}  # it trained without such a mask
    state["reward_normalizer"] |= {"best": 0.0, "mean_square": 0.0}
    if "trials" in state:
        state["trials"]["longest_episode"] = 0
    _move_gates(state.get("curiosity", {}), state["settings"])
    state["spaces"] |= {"any_shape": not state["spaces"]["reads_mask_key"], "readings": Readings().state_dict()}
    if state["spaces"]["any_shape"]:
        _keep_pictures(state)
    _add_whitening(state)
    if cells := recipe.get("cells"):
        state["cells"] = unjudged_visits({"cells": cells, "steps": {}, "clock": np.zeros(0, np.int64)})
    elif reader := recipe.get("reader"):
        steps = {name: part for name, part in reader["steps"].items() if name not in ("rewards", "terminal")}
        state["cells"] = unjudged_visits({"cells": None, "steps": steps, "clock": reader["clock"]})
    if "breakthroughs" in recipe:
        state["breakthroughs"] = recipe["breakthroughs"]
    rows = _InheritedRows()
    if "returning" in explorer:
        state["team"] = _team_of(recipe, rows)
    if given := recipe.get("demonstrations"):
        state["demonstrations"] = {
            "episodes": episodes_state([rows.add_episode(kept) for kept in given["episodes"]]),
            "updates": given["_updates"],
            "returns": given["returns"],
            "random_return": recipe.get("task", {}).get("usual_return"),
            "cloning": recipe["cloning"],
        }
    if recipe:
        state["experience"] = rows.store_state(step)


def unjudged_visits(visits: State) -> State:
    """From when rules alone chose the cells."""
    if cells := visits["cells"]:
        clock = cells["clock"]
        cells |= {"gauges": clock, "wandering": clock, "counters": np.zeros_like(clock), "noisy_pixels": {}}
    return visits | {"judged": 0.0, "counts": [0, 0, 0]}


def _keep_pictures(state: State) -> None:
    """Format 1 took any large table, and MiniGrid's one-hot view, for a picture."""
    settings = settings_from_yaml(state["settings"], "the checkpoint's settings")
    pictures = {name: kind for name, kind in state["spaces"]["kinds"].items() if kind == "image"}
    env = settings.env.model_copy(update={"obs_kinds": settings.env.obs_kinds | pictures})
    state["settings"] = settings_to_yaml(settings.model_copy(update={"env": env}))


def _add_whitening(state: State) -> None:
    """Format 1's RND had none. It begins as no change."""
    weights = state.get("curiosity", {}).get("models", {})
    settings = settings_from_yaml(state["settings"], "the checkpoint's settings")
    if settings.curiosity.kind != "rnd" or any(".whitening." in name for name in weights):
        return
    layout = Spaces.from_state(state["spaces"]).observations
    if not state["curiosity"]["reads_all"]:
        layout = layout.only(curious_keys(layout, settings.curiosity), "curiosity.keys", layout.frames)
    for number, shape in enumerate(shape for part, (shape, _) in layout.parts.items() if part != "codes"):
        moments = RunningMoments(math.prod(shape)).state_dict()
        fresh = {"mean": torch.zeros(shape), "std": torch.ones(shape), "_extra_state": moments}
        weights |= {f"0.whitening.{number}.{name}": value for name, value in fresh.items()}


def _move_gates(curiosity: State, settings: str) -> None:
    """The recipe swapped parts of the bonus once it had read the task. Those that it dropped start afresh."""
    if "models" in curiosity and not curiosity["models"]:
        del curiosity["models"], curiosity["optimizer"]
    if "episodic: auto_places" in settings and "inverses" not in curiosity.get("gate", {"inverses": None}):
        curiosity["second_gate"] = curiosity.pop("gate")


def _team_of(recipe: State, rows: "_InheritedRows") -> State:
    explorer = recipe["explorer"]
    returning, successes = explorer["returning"], explorer["successes"]
    rows.add_routes(returning["archive"].pop("actions"), returning["archive"].pop("parents"))
    kept = [successes["best"], *successes["newest"]] if successes["best"] else []
    highest = explorer["standard"]["best"]
    lowest = None if highest is None else min(recipe["task"]["usual_return"], highest)
    team = {
        "explorer": {"returning": returning, "discovery": np.zeros((2, 2)), "new_starts": 0.0, "discoveries": 0},
        "best": {
            "episodes": episodes_state([*map(rows.add_episode, kept)]),
            "lowest": lowest,
            "highest": highest,
            "usual": lowest,
        },
        "ledger": {"first_success": explorer["first_success"] if explorer["standard"]["has_flag"] else None},
    }
    return team


class _InheritedRows:
    """Format 2 kept no rewards of single steps. So these rows are replayed and cloned, and the critic skips them."""

    def __init__(self) -> None:
        self._pieces: dict[str, list[Piece]] = {"seen": [], "steps": []}
        self._end = self._first_seen = 0

    def add_routes(self, actions: np.ndarray, parents: np.ndarray) -> None:
        """First of all, since the archive's cells name these rows by number."""
        self._add_steps(actions, parents)
        self._first_seen = self._end

    def add_episode(self, kept: State) -> StoredEpisode:
        first, count = self._end, len(kept["route"])
        self._pieces["seen"].append(
            Piece(first, kept["obs"] | {"allowed": True if kept["allowed"] is None else kept["allowed"]})
        )
        self._add_steps(kept["route"], np.full(count, NO_ROUTE))
        return StoredEpisode(kept["seed"], np.arange(first, self._end), kept["return"], kept.get("success"))

    def store_state(self, step: int) -> State:
        rings = {"seen": [self._first_seen, self._end], "steps": [0, self._end]}
        return {"rings": rings, "pieces": self._pieces, "count": step, "open": {}, "reward_range": {}}

    def _add_steps(self, actions: np.ndarray, parents: np.ndarray) -> None:
        columns: State = {"action": actions, "parent": parents, "kind": PAUSE}
        self._pieces["steps"].append(Piece(self._end, columns))
        self._end += len(actions)
