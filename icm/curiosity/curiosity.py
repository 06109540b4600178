"""Running a bonus over rollouts: scoring one, and learning from it."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from icm.config import Settings
from icm.curiosity.bonus import Bonus, Transitions
from icm.curiosity.icm import ICM
from icm.curiosity.scaling import BonusScaler
from icm.envs.spaces import Spaces
from icm.nets.adam import FlatAdam
from icm.nets.chunks import row_chunks, take_rows
from icm.nets.dense import seeded_torch
from icm.nets.policy import Policy
from icm.seeding import stream_seed

BONUSES: dict[str, Callable[[Spaces, Settings], Bonus]] = {"icm": ICM}


class Curiosity:
    """Takes `storage.icm_tuple()`: raw rows, which it normalises with the policy's statistics."""

    def __init__(self, policy: Policy, settings: Settings) -> None:
        self.settings, self.seed = settings.curiosity, settings.seed
        self.normalizer, self.device = policy.normalizer, policy.device
        with seeded_torch(stream_seed(settings.seed, "curiosity weights")):
            self.bonus = BONUSES[self.settings.kind](policy.spaces, settings).to(self.device).eval()
        self.optimizer = FlatAdam(self.bonus)
        self.scaler = BonusScaler(self.settings)
        self.last_novelty = torch.zeros(0, 1)  # of the last rollout scored, for the heat maps

    @torch.no_grad()
    def novelty(self, pairs: Transitions) -> tuple[Tensor, dict[str, float]]:
        """The raw score of each row, [rows, 1], and the bonus's own figures."""
        scores = []
        figures: dict[str, float] = defaultdict(float)
        for rows in row_chunks(pairs.obs):
            score, chunk_figures = self.bonus.score(self._prepared(pairs, rows))
            scores.append(score.cpu())
            for name, value in chunk_figures.items():
                figures[f"curiosity/{name}"] += float(value) * len(score) / len(pairs.action)
        return torch.cat(scores)[:, None], figures

    def score(self, pairs: Transitions, progress: float) -> tuple[Tensor, dict[str, float]]:
        """The scaled bonus of each row, before the clip."""
        novelty, figures = self.novelty(pairs)
        self.last_novelty = novelty
        bonus = self.scaler(novelty, progress)
        clipped = bonus.clamp(-self.settings.clip, self.settings.clip)
        return bonus, figures | {
            "curiosity/novelty": float(novelty.mean()),
            "curiosity/scale": self.scaler.scale_at(progress),
            "curiosity/bonus_mean": float(clipped.mean()),
            "curiosity/bonus_abs_mean": float(clipped.abs().mean()),
            "curiosity/bonus_max": float(clipped.max()),
            "curiosity/bonus_clip_fraction": float((clipped != bonus).float().mean()),
        }

    def learn(self, pairs: Transitions, update: int) -> None:
        self.bonus.train()
        with seeded_torch(stream_seed(self.seed, "curiosity minibatches", update)):
            for _ in range(self.settings.epochs):
                for rows in torch.randperm(len(pairs.action)).split(self.settings.batch_size):
                    self.optimizer.minimize(self.bonus.loss(self._prepared(pairs, rows)), self.settings.lr)
        self.bonus.eval()

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name).state_dict() for name in ("bonus", "optimizer", "scaler")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in state.items():
            getattr(self, name).load_state_dict(part)

    def adopt(self, state: dict[str, Any]) -> bool:
        """Take the weights from another run's state, if they fit."""
        theirs, ours = state["bonus"], self.bonus.state_dict()
        fits = theirs.keys() == ours.keys() and all(theirs[name].shape == ours[name].shape for name in ours)
        if fits:
            self.bonus.load_state_dict(theirs)
        return fits

    def _prepared(self, pairs: Transitions, rows: slice | Tensor) -> Transitions:
        obs, next_obs = (self.normalizer(take_rows(side, rows, self.device)) for side in pairs[:2])
        return Transitions(obs, next_obs, pairs.action[rows].to(self.device))
