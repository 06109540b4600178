"""PPO over one storage: values and returns, then the update, on whichever engine."""

import math
from typing import Any

import torch
from torch import Tensor

from icm.config import Settings
from icm.nets.adam import FlatAdam
from icm.nets.chunks import row_chunks, take_rows
from icm.nets.dense import seeded_torch
from icm.nets.policy import Policy
from icm.normalize import standardize
from icm.ppo.engine import build_engine
from icm.ppo.losses import FIGURES, explained_variance
from icm.seeding import stream_seed
from icm.storage import Observations, RolloutStorage


def scheduled_rate(start: float, schedule: str, progress: float) -> float:
    """`progress` is the share of updates already done, so even the last update has a rate above zero."""
    shares = {"constant": 1.0, "linear": 1 - progress, "cosine": (1 + math.cos(math.pi * progress)) / 2}
    return start * shares[schedule]


class PPO:
    def __init__(self, policy: Policy, storage: RolloutStorage, settings: Settings) -> None:
        self.policy, self.storage, self.settings = policy, storage, settings
        self.optimizer = FlatAdam(policy)
        self.engine = build_engine(policy, self.optimizer, storage, settings)

    def compute_returns(self) -> None:
        """Value every slot, and the true final observation of every episode that was cut off."""
        storage, fields, rollout = self.storage, self.storage.fields, self.settings.rollout
        obs = {name: part.flatten(0, 1) for name, part in fields.obs.items()}
        values = self._values(obs, (fields.memory * fields.masks).flatten(0, 1))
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
        rate = scheduled_rate(settings.lr, settings.lr_schedule, progress)
        with seeded_torch(stream_seed(self.settings.seed, "policy minibatches", update)):
            figures = dict(zip(FIGURES, self.engine.update(advantages, rate).tolist(), strict=True))
        figures["lr"] = rate
        for index, stream in enumerate(self.policy.streams):
            name = f"explained_variance_{stream.name}" if index else "explained_variance"
            figures[name] = explained_variance(values[..., index], returns[..., index])
        return {f"ppo/{name}": value for name, value in figures.items()}

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state["optimizer"])

    @torch.no_grad()
    def _values(self, obs: Observations, states: Tensor) -> Tensor:
        policy, device = self.policy, self.policy.device
        chunks = (policy.features(take_rows(obs, rows, device), states[rows].to(device)) for rows in row_chunks(obs))
        return torch.cat([policy.critic(*features) for features in chunks]).cpu()
