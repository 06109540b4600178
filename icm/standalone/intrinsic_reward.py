"""`icm.IntrinsicReward`: the bonuses without our trainer. docs/other-trainers.md shows it in use."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium import Space

from icm.config import SettingsDraft
from icm.config.settings import CuriositySettings
from icm.config.yaml_text import Document
from icm.curiosity.curiosity import Curiosity
from icm.curiosity.inputs import Blueprint
from icm.curiosity.transitions import Transitions, successor_rows
from icm.envs.spaces.actions import ActionLayout
from icm.envs.spaces.batches import BadBatch, as_array, encode_actions, pack_observations
from icm.envs.spaces.observations import ObservationLayout
from icm.envs.spaces.spaces import Spaces
from icm.errors import InputError, RunError, one_line
from icm.exploration.visits import CellVisits
from icm.nets.normalizer import ObservationNormalizer
from icm.saving.migrations import unjudged_visits
from icm.saving.snapshots import Snapshot, restore_snapshot, take_snapshot
from icm.standalone.sizing import StandaloneScaler
from icm.system.devices import choose_device

FORMAT = 2
SMALLEST_PICTURE = 16  # a smaller one is likelier a grid of codes, as MiniGrid's view is

log = logging.getLogger(__name__)


def read_settings(settings: Mapping[str, Any] | None) -> CuriositySettings:
    draft = SettingsDraft()
    if isinstance(settings, Mapping):  # an error's hint gives the whole name
        settings = {str(key).removeprefix("curiosity."): value for key, value in settings.items()}
    draft.merge(Document({"curiosity": settings}, "settings"))
    own = draft.resolve().curiosity
    if own.value_head:
        log.warning("value_head, gamma and across_episodes need icm's own trainer, and do nothing here.")
    return own


class IntrinsicReward:
    """A curiosity bonus for any training loop. For each batch, call `compute` and then `update`.

    The spaces are those of one environment. `settings` has the keys of the `curiosity` section, bare.
    """

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        num_envs: int = 1,
        seed: int = 0,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        if not (isinstance(observation_space, Space) and isinstance(action_space, Space)):
            raise InputError("IntrinsicReward takes two Gymnasium spaces: one environment's observations and actions.")
        if not (all(isinstance(one, int | np.integer) for one in (num_envs, seed)) and num_envs >= 1 and seed >= 0):
            raise InputError("num_envs must be a whole number of at least 1, and seed one of at least 0.")
        self.settings, self.num_envs, self._seed = read_settings(settings), num_envs, seed
        self._spaces = Spaces(_layout_of(observation_space), ActionLayout(action_space))
        self._figures: dict[str, float] = {}
        self._warned = False
        self._start_afresh()

    def compute(
        self, obs: Any, actions: Any, next_obs: Any, is_first: Any, *, rewards: Any = None, progress: float = 0.0
    ) -> Any:
        """The scaled, clipped bonus, [T, N]: a tensor if `obs` holds tensors, and otherwise a NumPy array.

        All arrays are over [T, N, ...], and each batch follows on from the last. `is_first` marks an episode's first
        step. At its last, `next_obs` is the final observation, and not that of the reset. With the environment's
        `rewards`, the bonus is sized to them and fades as they become usual. `progress`, from 0 to 1, is for `decay`.
        """
        with _checking():
            transitions, starts = self._read(obs, actions, next_obs, is_first)
            if rewards is not None:
                self._scaler.prizes.note(self._per_step(rewards, "rewards", starts.shape), starts)
        if not self._warned and _spans_resets(transitions, starts):
            self._warned = True
            log.warning("Each episode's last next_obs is the next one's first obs. Pass the final observation instead.")
        bonus = torch.zeros(starts.shape)
        if curiosity := self._curiosity:
            if self._normalizer.moments.count == 0:
                self._normalizer.update(transitions.obs)
            if self._visits:
                self._visits.note(transitions, starts)
                self._visits.hide_noise_from(curiosity)
            scaled, self._figures = curiosity.score(transitions, torch.from_numpy(starts), self._updates, progress)
            bonus = scaled.clamp(-self._scaler.clip, self._scaler.clip).view(starts.shape)
        like = _first_tensor(obs)
        return bonus.numpy() if like is None else bonus.to(like.device)

    def update(self, obs: Any, actions: Any, next_obs: Any, is_first: Any) -> dict[str, float]:
        """Learn from a batch. Returns figures to log: the losses, and the size of the last bonus."""
        with _checking():
            transitions, starts = self._read(obs, actions, next_obs, is_first)
        if self.settings.learns_places:  # the one part that needs the steps in their order
            transitions = transitions._replace(successors=successor_rows(torch.from_numpy(starts)))
        if not (curiosity := self._curiosity):
            return {}
        self._normalizer.update(transitions.obs)
        figures, self._figures = self._figures or dict(curiosity.model_scores(transitions, visits=True)[1]), {}
        with torch.enable_grad():
            curiosity.learn(transitions, self._updates)
        self._updates += 1
        if not all(weights.isfinite().all() for weights in curiosity.weights):
            raise RunError("The curiosity model's weights are no longer finite. Lower its `lr`.")
        return figures

    def state_dict(self) -> dict[str, Any]:
        """A copy, of tensors and text alone, so that `torch.load` takes it with `weights_only`."""
        state = {name: part.state_dict() for name, part in self._parts().items()}
        data, arrays = take_snapshot(state | {"updates": self._updates, "figures": self._figures})
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return {"format": FORMAT, "outline": self._outline(), "data": json.dumps(data), "tensors": tensors}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if not isinstance(state, Mapping) or state.keys() != {"format", "outline", "data", "tensors"}:
            raise InputError("That is not the state_dict of an IntrinsicReward.")
        if state["format"] > FORMAT:
            raise InputError(f"That state has format {state['format']}, and this icm reads {FORMAT}. Upgrade icm.")
        if state["outline"] != self._outline():
            raise InputError(f"That state is of {state['outline']}, but this bonus is of {self._outline()}.")
        arrays = {name: as_array(tensor) for name, tensor in state["tensors"].items()}
        saved, before = restore_snapshot(Snapshot(json.loads(state["data"]), arrays)), dict(vars(self))
        if state["format"] == 1 and "cells" in saved:
            saved["cells"] = unjudged_visits(saved["cells"])
        self._start_afresh()
        try:
            for name, part in self._parts().items():
                part.load_state_dict(saved[name])
        except (KeyError, RuntimeError, ValueError) as error:
            vars(self).update(before)
            raise InputError(f"That state was saved with other settings. ({one_line(error)[:200]})") from error
        self._updates, self._figures = saved["updates"], saved["figures"]
        if self._visits:
            self._visits.hide_noise_from(self._curiosity)

    def _start_afresh(self) -> None:
        own, layout = self.settings, self._spaces.observations
        device = choose_device("auto", bool(layout.images))
        self._normalizer = ObservationNormalizer(layout, True).to(device)
        self._scaler = StandaloneScaler(own, self.num_envs)
        self._curiosity: Curiosity | None = None
        self._visits: CellVisits | None = None
        self._updates = 0
        self._figures = {}
        if own.kind == "none":
            return
        blueprint = Blueprint(self._spaces, own, num_envs=self.num_envs, device=device)
        self._curiosity = Curiosity(blueprint, self._normalizer, self._seed)
        self._curiosity.scaler = self._scaler
        if own.episodic == "auto" and own.kind in ("icm", "constant"):
            self._visits = CellVisits(self._spaces, self.num_envs, self._seed if own.kind == "icm" else None)
            self._curiosity.multiply_by(self._visits)

    def _parts(self) -> dict[str, Any]:
        parts = {"normalizer": self._normalizer, "curiosity": self._curiosity, "cells": self._visits}
        return {name: part for name, part in parts.items() if part is not None}

    def _outline(self) -> str:
        observations, actions = self._spaces.outline()
        return f"{self.settings.kind} on {self.num_envs} environment(s), observations {observations}, actions {actions}"

    def _read(self, obs: Any, actions: Any, next_obs: Any, is_first: Any) -> tuple[Transitions, np.ndarray]:
        starts = self._per_step(is_first, "is_first") != 0
        before, after = (
            {
                name: torch.from_numpy(part)
                for name, part in pack_observations(self._spaces.observations, side, starts.shape).items()
            }
            for side in (obs, next_obs)
        )
        rows = torch.from_numpy(encode_actions(self._spaces.actions, actions, starts.shape))
        return Transitions(before, after, rows), starts

    def _per_step(self, values: Any, name: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
        array = as_array(values).astype(np.float64)
        array = array[..., 0] if array.ndim == 3 and array.shape[2] == 1 else array
        if not array.size or array.shape != (shape or (*array.shape[:1], self.num_envs)):
            raise BadBatch(f"{name} has shape {array.shape}, where [steps, {self.num_envs} environment(s)] is needed")
        if not np.isfinite(array).all():
            raise BadBatch(f"{name} is not finite")
        return array


@contextmanager
def _checking() -> Iterator[None]:
    try:
        yield
    except BadBatch as error:
        raise InputError(f"IntrinsicReward cannot use this batch: {error}.") from None


def _spans_resets(transitions: Transitions, is_first: np.ndarray) -> bool:
    """The usual mistake, since most buffers keep the reset's observation in place of the final one."""
    lasts = np.flatnonzero(is_first[1:])
    firsts = lasts + is_first.shape[1]
    return len(lasts) >= 3 and all(
        torch.equal(transitions.next_obs[name][lasts], part[firsts]) for name, part in transitions.obs.items()
    )


def _layout_of(space: Space) -> ObservationLayout:
    small = [leaf.name for leaf in ObservationLayout(space).images if max(leaf.image_shape[1:]) < SMALLEST_PICTURE]
    return ObservationLayout(space, dict.fromkeys(small, "vector"))


def _first_tensor(batch: Any) -> torch.Tensor | None:
    if isinstance(batch, Mapping | tuple):
        found = map(_first_tensor, batch.values() if isinstance(batch, Mapping) else batch)
        return next((tensor for tensor in found if tensor is not None), None)
    return batch if isinstance(batch, torch.Tensor) else None
