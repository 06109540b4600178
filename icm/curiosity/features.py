"""Observations as the features that bonuses measure surprise in."""

import torch
from torch import Tensor, nn

from icm.config import Settings
from icm.curiosity.bonus import Transitions
from icm.envs.spaces import Spaces
from icm.nets.dense import MLP
from icm.nets.encoders import Encoder, build_encoder
from icm.storage import Observations


class FeatureNet(nn.Module):
    """It shares no weights with the policy, so neither disturbs the other. `raw` has no weights at all."""

    def __init__(self, spaces: Spaces, settings: Settings, raw: bool = False) -> None:
        super().__init__()
        own, layout = settings.curiosity, spaces.observations
        self.encoder = Encoder(layout, None) if raw else build_encoder(layout, settings.policy)
        self.size = self.encoder.width.total if raw else own.feature_size
        self.head = None if raw else MLP(self.encoder.width, own.hidden, self.size, torch.relu)

    def forward(self, obs: Observations) -> Tensor:
        features = self.encoder(obs)
        return self.head(*features) if self.head else features.expanded(self.encoder.width)

    def of_pairs(self, transitions: Transitions) -> tuple[Tensor, Tensor]:
        both = {name: torch.cat([part, transitions.next_obs[name]]) for name, part in transitions.obs.items()}
        before, after = self(both).chunk(2)
        return before, after
