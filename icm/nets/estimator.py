"""A state estimator, after the hybrid internal model (Long et al., 2024).

From the actor's stacked frames it predicts privileged values, and a unit latent. The latent learns what the history
says about the next frame: both are assigned to prototypes, and each must predict the other's assignment.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import elu, normalize

from icm.config.settings import EstimatorSettings, PolicySettings
from icm.envs.spaces.observations import ObservationLayout
from icm.errors import InputError
from icm.nets.dense import MLP
from icm.nets.encoders import build_encoder
from icm.nets.views import View
from icm.rollout.storage import Observations

SINKHORN_EPSILON = 0.05


@torch.no_grad()
def sinkhorn(scores: Tensor, iterations: int, epsilon: float = SINKHORN_EPSILON) -> Tensor:
    """Soft assignments, [rows, prototypes], that use all prototypes about equally, so latents cannot collapse.

    exp(scores / epsilon), with its columns and then its rows scaled to sum to 1, `iterations` times.
    """
    logs = scores / epsilon
    for _ in range(iterations):
        logs = logs.log_softmax(0).log_softmax(1)
    return logs.exp()


def swapped_loss(first: Tensor, second: Tensor, temperature: float, iterations: int) -> Tensor:
    """SwAV's loss (Caron et al., 2020) on two sets of scores: -mean(q1 . log p2 + q2 . log p1) / 2.

    q are the Sinkhorn assignments, and p = softmax(scores / temperature).
    """
    one_way = sinkhorn(first, iterations) * (second / temperature).log_softmax(1)
    other_way = sinkhorn(second, iterations) * (first / temperature).log_softmax(1)
    return -0.5 * (one_way + other_way).sum(1).mean()


class Estimator(nn.Module):
    """It takes normalised observations, and so predicts normalised values."""

    def __init__(
        self, whole: ObservationLayout, history: ObservationLayout, own: EstimatorSettings, policy: PolicySettings
    ) -> None:
        super().__init__()
        self.settings = own
        self.truth = View(whole, own.keys, "estimator.keys", newest=True)
        if others := [leaf for leaf in self.truth.layout.leaves if leaf.part != "vector"]:
            raise InputError(f"estimator.keys must hold amounts, but '{others[0].name}' is read as {others[0].kind}.")
        if seen := [leaf.name for leaf in self.truth.layout.leaves if history.kinds[leaf.name] != "ignore"]:
            raise InputError(f"estimator.keys: the actor reads '{seen[0]}' itself. Leave it out of policy.actor_keys.")
        self.next_frame = View(whole, policy.critic_keys, "policy.critic_keys", newest=True)
        self.size = self.truth.layout.vector_size + own.latent_size
        self.history_encoder = build_encoder(history, policy)
        self.next_encoder = build_encoder(self.next_frame.layout, policy)
        self.source = MLP(self.history_encoder.width, own.hidden, self.size, elu)
        self.target = MLP(self.next_encoder.width, own.hidden, own.latent_size, elu)
        self.prototypes = nn.Parameter(normalize(torch.randn(own.prototypes, own.latent_size)))

    def forward(self, history: Observations) -> tuple[Tensor, Tensor]:
        """The predicted values, and the latent."""
        outputs = self.source.forward(*self.history_encoder.forward(history))
        return outputs[:, : -self.settings.latent_size], normalize(outputs[:, -self.settings.latent_size :])

    def losses(self, history: Observations, obs: Observations, next_obs: Observations) -> tuple[Tensor, Tensor]:
        """The values' mean squared error, and the latent's swapped loss. `obs` and `next_obs` are whole."""
        values, latent = self(history)
        next_latent = normalize(self.target(*self.next_encoder(self.next_frame(next_obs))))
        prototypes, own = normalize(self.prototypes).T, self.settings
        error = (values - self.truth(obs)["vector"]).square().mean()
        return error, swapped_loss(latent @ prototypes, next_latent @ prototypes, own.temperature, own.iterations)
