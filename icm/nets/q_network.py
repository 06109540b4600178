"""The replay critic: Q(s, a) = V(s, u) + the sum over the action's choices c of A(s, u)[c].

u is the continuous part of the action, and an input. Each choice has an output of its own, so one pass values
every discrete action.
"""

import torch
from torch import Tensor, nn

from icm.config.settings import PolicySettings
from icm.nets.dense import MLP, Features, normed_relu
from icm.nets.encoders import build_encoder, hidden_sizes
from icm.nets.policy import Policy

OUTPUT_GAIN = 0.01  # so that it starts with no opinion


class QNetwork(nn.Module):
    """It reads what the policy's own critic reads. The outputs are V, and then each choice's A."""

    def __init__(self, policy: Policy, settings: PolicySettings) -> None:
        super().__init__()
        actions = policy.spaces.actions
        self.encoder = build_encoder(policy.critic_view.layout, settings)
        width = self.encoder.width.widened(actions.num_continuous)
        hidden = hidden_sizes(policy.spaces.observations, settings)
        self.tower = MLP(width, hidden, 1 + actions.num_choices, normed_relu, OUTPUT_GAIN)

    def forward(self, features: Features, continuous: Tensor) -> Tensor:
        return self.tower(*features.joined(continuous))

    @torch.no_grad()
    def rescale(self, factor: float) -> None:
        """Multiply every output, as when the unit of the returns changes (after PopArt; van Hasselt et al., 2016)."""
        for parameter in self.tower[-1].parameters():
            parameter.mul_(factor)
