"""All that an agent needs to know of an environment, in a form that can be saved and outlive it."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from icm.config.settings import EnvSettings
from icm.envs.actions import ActionLayout
from icm.envs.minigrid import with_category_grids
from icm.envs.observations import ObservationLayout
from icm.envs.trees import leaf_name, leaves, space_from_state, space_to_state
from icm.errors import InputError


@dataclass(frozen=True)
class Spaces:
    observations: ObservationLayout
    actions: ActionLayout

    @classmethod
    def of(cls, env: gym.Env, settings: EnvSettings) -> "Spaces":
        space = with_category_grids(env, keep=set(settings.obs_kinds))
        layout = ObservationLayout(space, settings.obs_kinds, settings.frame_stack)
        return cls(layout, ActionLayout(env.action_space))

    def left_out(self) -> dict[str, str]:
        """The type of each observation leaf that the agent does not see, by name."""
        named = {leaf_name(path, "obs"): leaf for path, leaf in leaves(self.observations.space)}
        ignored = [name for name, kind in self.observations.kinds.items() if kind == "ignore"]
        return {name: type(named[name]).__name__ for name in ignored}

    def require_same_as(self, saved: "Spaces", owner: str) -> None:
        """Weights only mean something on the parts, shapes and choices that they were trained on."""
        for what, ours, theirs in zip(("observations", "actions"), self._outline(), saved._outline(), strict=True):
            if ours != theirs:
                raise InputError(f"{owner} was trained on {what} {theirs}, but this environment has {ours}.")

    def _outline(self) -> tuple[str, str]:
        observations, actions = self.observations, self.actions
        parts = [f"{leaf.name}: {leaf.kind} {leaf.shape}" for leaf in observations.leaves]
        if observations.code_counts.size:
            parts.append(f"{observations.code_counts.sum()} categories")
        if observations.frames > 1:
            parts.append(f"{observations.frames} frames")
        return f"[{', '.join(parts)}]", f"[choices {actions.choices}, {actions.num_continuous} continuous]"

    def state_dict(self) -> dict[str, Any]:
        return {
            "observation_space": space_to_state(self.observations.space),
            "kinds": self.observations.kinds,
            "frames": self.observations.frames,
            "action_space": space_to_state(self.actions.space),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Spaces":
        layout = ObservationLayout(space_from_state(state["observation_space"]), state["kinds"], state["frames"])
        return cls(layout, ActionLayout(space_from_state(state["action_space"])))
