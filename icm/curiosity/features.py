"""Observations as the features that bonuses measure surprise in."""

from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from icm.curiosity.inputs import Blueprint
from icm.curiosity.transitions import Transitions
from icm.nets.dense import MLP, RMS_FLOOR
from icm.nets.encoders import Encoder, build_encoder
from icm.rollout.storage import Observations
from icm.system.nested import sent

SMALL_ENCODER = {"convolutions": "auto", "fine_images": False, "image_features": 128}
NO_GRIDS = {"grid_convolutions": False}  # a bonus need not generalise, and stays compiled without them


class FeatureNet(nn.Module):
    """It shares no weights with the policy, so neither disturbs the other. `raw` has no weights at all."""

    def __init__(self, blueprint: Blueprint, raw: bool = False, size: int | None = None) -> None:
        super().__init__()
        own, layout = blueprint.settings, blueprint.spaces.observations
        settings = blueprint.encoder.model_copy(update=NO_GRIDS | (SMALL_ENCODER if own.small_encoder else {}))
        self.encoder = Encoder(layout, None) if raw else build_encoder(layout, settings)
        size = None if raw else size or own.feature_size
        self.size = size or self.encoder.width.total
        self.head = MLP(self.encoder.width, own.hidden, size, torch.relu) if size else None
        self.normalizes = False  # to a root mean square of 1 in each row
        self.batch_norm: nn.Module | None = None

    def normalize(self, has_pictures: bool) -> None:
        """The features of pictures share a large part that says nothing, and which would take all of the length."""
        self.normalizes = True
        self.batch_norm = nn.BatchNorm1d(self.size, affine=False) if has_pictures else None

    def forward(self, obs: Observations) -> Tensor:
        encoded = self.encoder(obs)
        features = self.head(*encoded) if self.head else encoded.expanded(self.encoder.width)
        features = self.batch_norm(features) if self.batch_norm else features
        return features * (features.square().mean(1, keepdim=True) + RMS_FLOOR).rsqrt() if self.normalizes else features

    def of_pairs(self, transitions: Transitions) -> tuple[Tensor, Tensor]:
        """The features before and after each step. An observation that two rows share is encoded once."""
        obs, next_obs, action, successors = transitions
        rows = len(action)
        if successors is None:
            before, after = self({name: torch.cat([part, next_obs[name]]) for name, part in obs.items()}).chunk(2)
            return before, after
        places, unshared = successors.copy(), np.flatnonzero(successors < 0)
        places[unshared] = rows + np.arange(len(unshared))
        loose, after_rows = sent((torch.from_numpy(unshared), torch.from_numpy(places)), action.device)
        features = self({name: torch.cat([part, next_obs[name].index_select(0, loose)]) for name, part in obs.items()})
        return features[:rows], features.index_select(0, after_rows)


class RandomFeatures(FeatureNet):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        """Never, since BatchNorm in the user's encoder would move without any gradient."""
        return super().train(False)


FEATURES: dict[str, Callable[[Blueprint], FeatureNet]] = {
    "inverse": FeatureNet,  # the ICM's inverse model trains it
    "random": RandomFeatures,
    "raw": lambda blueprint: FeatureNet(blueprint, raw=True),
}
