"""PPO over one storage: values and returns, then the update, on whichever engine."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from icm.config.schedule import ScheduleSettings, value_at
from icm.config.settings import PPOSettings, RolloutSettings
from icm.maths.normalize import standardize
from icm.nets.adam import FlatAdam
from icm.nets.chunks import row_chunks
from icm.nets.dense import seeded_torch
from icm.nets.policy import Policy
from icm.ppo.engines import choose_engine
from icm.ppo.extra_loss import ExtraLoss
from icm.ppo.learning_rate import LearningRateSchedule
from icm.ppo.losses import explained_variance
from icm.ppo.noise_scale import NoiseScale
from icm.ppo.torch_updater import TorchUpdater
from icm.rollout.rollout import Rollout
from icm.rollout.storage import Observations, RolloutStorage
from icm.system.nested import sent, take_rows
from icm.system.seeding import stream_seed


class Steering(NamedTuple):
    """How the default method changes each update."""

    more_entropy: float = 0.0
    rate_factor: float = 1.0
    epochs_share: float = 1.0
    minibatches_share: float = 1.0
    most_epochs: float = math.inf
    gae_lambda: float = 0.95  # what `auto` comes to


class PPO:
    def __init__(
        self,
        policy: Policy,
        storage: RolloutStorage,
        settings: PPOSettings,
        returns: RolloutSettings,
        seed: int,
        extra_losses: Sequence[ExtraLoss] = (),
        engine: str = "auto",
        schedules: ScheduleSettings | None = None,
    ) -> None:
        self.policy, self.storage, self.settings, self.extra_losses = policy, storage, settings, extra_losses
        self._returns, self._seed = returns, seed
        self._schedules = {"entropy_coef": schedules.entropy, "clip": schedules.clip} if schedules else {}
        self.optimizer = FlatAdam(policy)
        self.engine = choose_engine(policy, self.optimizer, storage, settings, extra_losses, engine)
        self.schedule = LearningRateSchedule(settings)
        self.noise_scale = NoiseScale() if settings.noise_scale else None

    def compute_returns(self, known: Tensor | None = None, steering: Steering | None = None) -> None:
        """Value every slot but the rows that are `known`, and the true final observation of each episode cut off."""
        storage, fields, rollout = self.storage, self.storage.fields, self._returns
        rest = slice(0 if known is None else storage.num_steps, None)
        obs = {name: part[rest].flatten(0, 1) for name, part in fields.obs.items()}
        values = self._values(obs, fields.memory[rest].flatten(0, 1))
        values = values if known is None else torch.cat([known, values])
        fields.value_preds.copy_(values.view_as(fields.value_preds))
        final_values = torch.zeros_like(values[: storage.num_rows])
        if cut := fields.truncated.flatten().nonzero()[:, 0].tolist():
            states = torch.stack([storage.final_memory.get(row, fields.memory[0, 0]) for row in cut])
            final_values[cut] = self._values(storage.final_observations(cut), states)
        gammas = torch.tensor([stream.gamma for stream in self.policy.streams])
        across = torch.tensor([stream.across_episodes for stream in self.policy.streams])
        storage.compute_returns(
            fields.value_preds[-1],
            rollout.use_gae,
            gammas,
            (steering or Steering()).gae_lambda if rollout.gae_lambda == "auto" else rollout.gae_lambda,
            final_values,
            across_episodes=across,
        )

    def update(
        self, rollout: Rollout, update: int, progress: float, steering: Steering | None = None
    ) -> dict[str, float]:
        settings, fields = self.settings, rollout.fields
        values, returns = fields.value_preds[:-1], fields.returns[:-1]
        advantages = (returns - values).sum(-1, keepdim=True)
        if settings.normalize_advantage:
            # Once all returns are alike, what is left of the advantages is noise, which must not be blown up.
            advantages = standardize(
                advantages, settings.advantage_floor * float(returns.sum(-1).square().mean().sqrt())
            )
        advantages = advantages.masked_fill(fields.held, 0)
        if steering:
            changes = {"entropy_coef": settings.entropy_coef + steering.more_entropy}
            changes["epochs"] = math.ceil(min(settings.epochs * steering.epochs_share, steering.most_epochs))
            minibatches = settings.mini_batch_num * steering.minibatches_share
            settings = settings.model_copy(update=changes | {"mini_batch_num": math.ceil(minibatches)})
        scheduled = {name: value_at(values, progress) for name, values in self._schedules.items() if values}
        self.engine.updater.settings = settings.model_copy(update=scheduled)
        self.storage.split_into(settings.mini_batch_num)
        noise_figures = self._measure_noise(advantages, update)
        self.schedule.begin(progress, steering.rate_factor if steering else 1.0)
        with seeded_torch(stream_seed(self._seed, "policy minibatches", update)):
            figures = {tag: value for extra in self.extra_losses for tag, value in extra.prepare(rollout).items()}
            figures |= self.engine.updater.update(advantages, self.schedule) | {"ppo/lr": self.schedule.rate}
        streams = self.policy.streams
        rewards = [index for index, stream in enumerate(streams) if stream.name != "bonus"]
        figures["ppo/explained_variance"] = explained_variance(
            values[..., rewards].sum(-1), returns[..., rewards].sum(-1)
        )
        for index, stream in enumerate(streams):
            if stream.name != "reward":
                share = explained_variance(values[..., index], returns[..., index])
                figures[f"ppo/explained_variance_{stream.name}"] = share
        return figures | noise_figures | {f"ppo/{name}": value for name, value in scheduled.items()}

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            if name == "optimizer" or name in state:  # the others may have been switched on since
                part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Any]:
        optional: dict[str, Any] = {
            "pace": self.schedule if self.schedule.adaptive else None,
            "noise_scale": self.noise_scale,
        }
        return {"optimizer": self.optimizer} | {name: part for name, part in optional.items() if part}

    def _measure_noise(self, advantages: Tensor, update: int) -> dict[str, float]:
        """With autograd on either engine, and a random stream of its own, so that training is the same without."""
        if self.noise_scale is None:
            return {}
        with seeded_torch(stream_seed(self._seed, "noise scale", update)):
            return self.noise_scale.measure(
                TorchUpdater(self.policy, self.optimizer, self.storage, self.settings).policy_gradients(advantages)
            )

    @torch.no_grad()
    def _values(self, obs: Observations, states: Tensor) -> Tensor:
        policy, device = self.policy, self.policy.device
        chunks = (sent(take_rows((obs, states), rows), device) for rows in row_chunks(obs, device))
        return torch.cat([policy.critic(*policy.features(*chunk)[1]) for chunk in chunks]).cpu()
