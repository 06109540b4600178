"""PPO over one storage: values and returns, then the update, on whichever engine."""

from typing import Any

import torch
from torch import Tensor

from icm.config import Settings
from icm.maths.normalize import standardize
from icm.nets.adam import FlatAdam
from icm.nets.chunks import row_chunks
from icm.nets.dense import seeded_torch
from icm.nets.policy import Policy
from icm.ppo.engines import build_engine
from icm.ppo.imitation import ImitationLoss
from icm.ppo.learning_rate import Pace
from icm.ppo.losses import explained_variance
from icm.ppo.noise_scale import NoiseScale
from icm.ppo.torch_updater import TorchEngine
from icm.rollout.storage import Observations, RolloutStorage
from icm.system.nested import sent, take_rows
from icm.system.seeding import stream_seed


class PPO:
    def __init__(self, policy: Policy, storage: RolloutStorage, settings: Settings) -> None:
        self.policy, self.storage, self.settings = policy, storage, settings
        self.optimizer = FlatAdam(policy)
        self.engine = build_engine(policy, self.optimizer, storage, settings)
        self._autograd = (
            self.engine
            if isinstance(self.engine, TorchEngine)
            else TorchEngine(policy, self.optimizer, storage, settings)
        )
        self.pace = Pace(settings.ppo)
        self.noise_scale = NoiseScale() if settings.ppo.noise_scale else None

    def compute_returns(self) -> None:
        """Value every slot, and the true final observation of every episode that was cut off."""
        storage, fields, rollout = self.storage, self.storage.fields, self.settings.rollout
        known = self.engine.acted_values()
        rest = slice(0 if known is None else storage.num_steps, None)
        obs = {name: part[rest].flatten(0, 1) for name, part in fields.obs.items()}
        values = self._values(obs, (fields.memory[rest] * fields.masks[rest]).flatten(0, 1))
        values = values if known is None else torch.cat([known, values])
        fields.value_preds.copy_(values.view_as(fields.value_preds))
        final_values = torch.zeros_like(values[: storage.num_rows])
        if cut := fields.truncated.flatten().nonzero()[:, 0].tolist():
            final_values[cut] = self._values(storage.final_observations(cut), fields.memory[1:].flatten(0, 1)[cut])
        gammas = torch.tensor([stream.gamma for stream in self.policy.streams])
        across = torch.tensor([stream.across_episodes for stream in self.policy.streams])
        storage.compute_returns(
            fields.value_preds[-1], rollout.use_gae, gammas, rollout.gae_lambda, final_values, across_episodes=across
        )

    def update(self, update: int, progress: float) -> dict[str, float]:
        settings, fields = self.settings.ppo, self.storage.fields
        values, returns = fields.value_preds[:-1], fields.returns[:-1]
        advantages = (returns - values).sum(-1, keepdim=True)
        if settings.normalize_advantage:
            advantages = standardize(advantages)
        noise_figures = self._measure_noise(advantages, update)
        self.pace.begin(progress)
        with seeded_torch(stream_seed(self.settings.seed, "policy minibatches", update)):
            figures = self.engine.update(advantages, self.pace) | {"ppo/lr": self.pace.rate}
        streams = self.policy.streams
        rewards = [index for index, stream in enumerate(streams) if stream.name != "bonus"]
        figures["ppo/explained_variance"] = explained_variance(
            values[..., rewards].sum(-1), returns[..., rewards].sum(-1)
        )
        for index, stream in enumerate(streams):
            if stream.name != "reward":
                share = explained_variance(values[..., index], returns[..., index])
                figures[f"ppo/explained_variance_{stream.name}"] = share
        return figures | noise_figures

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            if name == "optimizer" or name in state:  # the others may have been switched on since
                part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Any]:
        extras = self._autograd.extra_losses
        optional: dict[str, Any] = {"pace": self.pace if self.pace.adaptive else None, "noise_scale": self.noise_scale}
        optional["imitation"] = next((loss for loss in extras if isinstance(loss, ImitationLoss)), None)
        return {"optimizer": self.optimizer} | {name: part for name, part in optional.items() if part}

    def _measure_noise(self, advantages: Tensor, update: int) -> dict[str, float]:
        """With autograd on either engine, and a random stream of its own, so that training is the same without."""
        if self.noise_scale is None:
            return {}
        with seeded_torch(stream_seed(self.settings.seed, "noise scale", update)):
            return self.noise_scale.measure(self._autograd.policy_gradients(advantages))

    @torch.no_grad()
    def _values(self, obs: Observations, states: Tensor) -> Tensor:
        policy, device = self.policy, self.policy.device
        chunks = (policy.features(*sent(take_rows((obs, states), rows), device)) for rows in row_chunks(obs))
        return torch.cat([policy.critic(*features) for _, features in chunks]).cpu()
