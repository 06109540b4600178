"""Training the state estimator beside the policy."""

from torch import Tensor

from icm.config.settings import EstimatorSettings
from icm.nets.policy import Policy
from icm.ppo.extra_loss import Minibatch
from icm.rollout.rollout import Rollout
from icm.rollout.storage import Observations
from icm.system.devices import resident
from icm.system.nested import sent, take_rows


class EstimatorLoss:
    """Squared error + latent_weight * swapped loss. The next frame is the true one, also at an episode's end."""

    def __init__(self, policy: Policy, settings: EstimatorSettings) -> None:
        assert policy.estimator
        self.policy, self.estimator, self.latent_weight = policy, policy.estimator, settings.latent_weight
        self._next_obs: Observations = {}

    def prepare(self, rollout: Rollout) -> dict[str, float]:
        self._next_obs = resident(rollout.next_obs, self.policy.device)
        return {}

    def __call__(self, minibatch: Minibatch) -> tuple[Tensor, dict[str, Tensor]]:
        policy = self.policy
        obs = policy.normalizer(minibatch.batch.obs)
        next_obs = policy.normalizer(sent(take_rows(self._next_obs, minibatch.rows), policy.device))
        error, swapped = self.estimator.losses(policy.actor_view(obs), obs, next_obs)
        return error + self.latent_weight * swapped, {"estimator/error": error, "estimator/latent_loss": swapped}
