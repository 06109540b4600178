"""Each episodic part describes observations in its own way, and passes the descriptions through a gate."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import torch

from icm.curiosity.episodic.gates import Elliptical, FirstVisit, fingerprints
from icm.curiosity.episodic.places import RIDGE, Places
from icm.curiosity.features import FeatureNet
from icm.curiosity.inputs import Blueprint, Inputs
from icm.curiosity.lifelong.bonus import Bonus
from icm.curiosity.lifelong.icm import ICM
from icm.curiosity.transitions import Transitions
from icm.errors import InputError
from icm.system.nested import on_host

MAX_ELLIPSE_SIZE = 1024  # each step costs its square
Gate = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # (before, after, is_first), over [time, env]


class Episodic(Protocol):
    model: Any  # a `Bonus` to train beside the lifelong one, `Places`, or None

    def new_gate(self, num_envs: int) -> Gate: ...

    def describe(self, transitions: Transitions, inputs: Inputs) -> list[np.ndarray]:
        """The observations before and after each step, as the gate takes them."""


class FirstVisits:
    model = None

    def __init__(self, blueprint: Blueprint, bonus: Bonus) -> None:
        self._frames = blueprint.spaces.observations.frames

    def new_gate(self, num_envs: int) -> Gate:
        return FirstVisit(num_envs)

    def describe(self, transitions: Transitions, inputs: Inputs) -> list[np.ndarray]:
        sides = on_host((transitions.obs, transitions.next_obs))
        return [fingerprints(inputs.view(side), self._frames) for side in sides]


class FeatureEllipse:
    """Over the ICM's features. With another kind of bonus, an ICM is trained for them alone."""

    def __init__(self, blueprint: Blueprint, bonus: Bonus) -> None:
        self.model: Any = bonus if isinstance(bonus, ICM) else ICM(blueprint)
        self._ridge = blueprint.settings.ridge
        if (size := self.model.features.size) > MAX_ELLIPSE_SIZE:
            raise InputError(
                f"curiosity.episodic=elliptical takes at most {MAX_ELLIPSE_SIZE} features, not {size:,}. "
                "Lower curiosity.feature_size, or use features that are not raw."
            )

    def new_gate(self, num_envs: int) -> Gate:
        return Elliptical(num_envs, self.model.features.size, self._ridge)

    @torch.no_grad()
    def describe(self, transitions: Transitions, inputs: Inputs) -> list[np.ndarray]:
        features: FeatureNet = self.model.features
        chunks = [features.of_pairs(inputs(transitions.take(rows))) for rows in inputs.chunks_of(transitions)]
        return [torch.cat(side).cpu().numpy() for side in zip(*chunks, strict=True)]


class PlaceEllipse(FeatureEllipse):
    def __init__(self, blueprint: Blueprint, bonus: Bonus) -> None:
        self.model, self._ridge = Places(blueprint), RIDGE


EPISODIC: dict[str, Callable[[Blueprint, Bonus], Episodic]] = {
    "first_visit": FirstVisits,
    "elliptical": FeatureEllipse,
    "places": PlaceEllipse,
    "auto_places": PlaceEllipse,  # times a first visit to the cell
}
