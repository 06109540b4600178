"""Running a bonus over rollouts: scoring one, and learning from it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from icm.config import Settings
from icm.config.settings import CuriositySettings
from icm.curiosity.episodic import Elliptical, FirstVisit, NoveltyDifference, fingerprints
from icm.curiosity.features.places import RIDGE, Places
from icm.curiosity.learning import choose_learning
from icm.curiosity.lifelong.bonus import Bonus, Transitions
from icm.curiosity.lifelong.constant import Constant
from icm.curiosity.lifelong.count import Count
from icm.curiosity.lifelong.custom import CustomBonus
from icm.curiosity.lifelong.disagreement import Disagreement
from icm.curiosity.lifelong.icm import ICM
from icm.curiosity.lifelong.rnd import RND
from icm.curiosity.scaling import BonusScaler
from icm.envs.spaces.observations import ObservationLayout
from icm.envs.spaces.spaces import Spaces
from icm.errors import InputError
from icm.nets.adam import FlatAdam
from icm.nets.chunks import row_chunks
from icm.nets.dense import seeded_torch
from icm.nets.policy import Policy
from icm.nets.views import View
from icm.system.nested import sent
from icm.system.seeding import stream_seed

BONUSES: dict[str, Callable[[Spaces, Settings], Bonus]] = {
    "icm": ICM,
    "rnd": RND,
    "disagreement": Disagreement,
    "count": Count,
    "constant": Constant,
}
MAX_ELLIPSE_SIZE = 1024  # each step costs its square

OpenEpisodes = dict[str, Any]  # the stateful parts of episodic.py, by name


def curious_keys(layout: ObservationLayout, settings: CuriositySettings) -> Sequence[str]:
    """A goal is left out unless it is asked for: a new one would make every familiar place look new."""
    roots = {name.partition(".")[0] for name in layout.kinds}
    if settings.keys or not {"observation", "achieved_goal", "desired_goal"} <= roots:
        return settings.keys
    return [leaf.name for leaf in layout.leaves if leaf.path[0] != "desired_goal"]


def _shapes(weights: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(np.shape(value)) for name, value in weights.items()}


class Curiosity:
    """Takes `storage.icm_tuple()`: raw rows, which it normalises with the policy's statistics."""

    def __init__(self, policy: Policy, settings: Settings) -> None:
        self.settings, self.seed = settings.curiosity, settings.seed
        self.normalizer, self.device, self.frames = policy.normalizer, policy.device, settings.env.frame_stack
        self._spaces, self._all_settings = policy.spaces, settings
        self._build(curious_keys(policy.spaces.observations, self.settings))

    def _build(self, keys: Sequence[str]) -> None:
        settings = self._all_settings
        self.view = View(self._spaces.observations, keys, "curiosity.keys").to(self.device)
        spaces = Spaces(self.view.layout, self._spaces.actions)
        with seeded_torch(stream_seed(settings.seed, "curiosity weights")):
            self.bonus = BONUSES.get(self.settings.kind, CustomBonus)(spaces, settings)
            self.icm = self.bonus if isinstance(self.bonus, ICM) else None
            if self.icm is None and self.settings.episodic == "elliptical":  # trained only for its features
                self.icm = ICM(spaces, settings)
            self.places = Places(spaces, settings, self.device) if self.settings.episodic == "places" else None
        own = [self.bonus] if self.icm in (None, self.bonus) else [self.bonus, self.icm]
        self.models = nn.ModuleList(own).to(self.device).eval()
        self.optimizer = FlatAdam(self.models)
        self.learning = choose_learning(self.models, self.optimizer, spaces, settings)
        self.scaler = BonusScaler(self.settings)
        self.episodes = self.new_episodes(settings.env.num_envs)
        self.last_novelty = torch.zeros(0, 1)  # of the last rollout scored, for the heat maps

    def new_episodes(self, num_envs: int) -> OpenEpisodes:
        parts: OpenEpisodes = {}
        if self.settings.noveld is not None:
            parts["difference"] = NoveltyDifference(num_envs, self.settings.noveld)
        if self.settings.episodic == "first_visit":
            parts["gate"] = FirstVisit(num_envs)
        elif self.places:
            parts["gate"] = Elliptical(num_envs, self.settings.place_size, RIDGE)
        elif self.settings.episodic == "elliptical" and self.icm:
            if (size := self.icm.features.size) > MAX_ELLIPSE_SIZE:
                raise InputError(
                    f"curiosity.episodic=elliptical takes at most {MAX_ELLIPSE_SIZE} features, not {size:,}. "
                    "Lower curiosity.feature_size, or use features that are not raw."
                )
            parts["gate"] = Elliptical(num_envs, size, self.settings.ridge)
        return parts

    def score(self, pairs: Transitions, starts: Tensor, progress: float) -> tuple[Tensor, dict[str, float]]:
        """The scaled bonus of each row, before the clip. `starts` is [time, env]: where an episode begins."""
        self.last_novelty, figures = self.novelty(pairs, starts.numpy(), self.episodes)
        bonus = self.scaler(self.last_novelty, progress)
        clipped = bonus.clamp(-self.settings.clip, self.settings.clip)
        return bonus, figures | {
            "curiosity/novelty": float(self.last_novelty.mean()),
            "curiosity/scale": self.scaler.scale_at(progress),
            "curiosity/bonus_mean": float(clipped.mean()),
            "curiosity/bonus_abs_mean": float(clipped.abs().mean()),
            "curiosity/bonus_max": float(clipped.max()),
            "curiosity/bonus_clip_fraction": float((clipped != bonus).float().mean()),
        }

    def novelty(
        self, pairs: Transitions, starts: np.ndarray, episodes: OpenEpisodes
    ) -> tuple[Tensor, dict[str, float]]:
        """The bonus before scaling, [rows, 1]: the model's score, then NovelD's difference, times the episodic part."""
        scores, figures = self.model_scores(pairs)
        novelty = scores.numpy().reshape(starts.shape)
        if "difference" in episodes:
            novelty = episodes["difference"](novelty, starts)
        if "gate" in episodes:
            before, after = (side.reshape(*starts.shape, *side.shape[1:]) for side in self._episodic_inputs(pairs))
            gate = episodes["gate"](before, after, starts)
            novelty, figures["curiosity/episodic_mean"] = novelty * gate, float(gate.mean())
        return torch.from_numpy(novelty).view(-1, 1), figures

    @torch.no_grad()
    def model_scores(self, pairs: Transitions) -> tuple[Tensor, dict[str, float]]:
        scores = []
        figures: dict[str, float] = defaultdict(float)
        for rows in row_chunks(pairs.obs):
            score, chunk_figures = self.bonus.score(self._as_seen(pairs.take(rows), raw=self.bonus.exact))
            scores.append(score.cpu())
            for name, value in chunk_figures.items():
                figures[f"curiosity/{name}"] += float(value) * len(score) / len(pairs.action)
        return torch.cat(scores), figures

    def learn(self, pairs: Transitions, update: int) -> None:
        limit = self.settings.learn_steps
        if limit is not None and update * self._all_settings.steps_per_update >= limit:
            return
        for chunk in row_chunks(pairs.obs) if self.bonus.exact else ():
            self.bonus.remember(self._as_seen(pairs.take(chunk), raw=True))
        with seeded_torch(stream_seed(self.seed, "curiosity minibatches", update)):
            self.learning(pairs, self._as_seen)
            if self.places:
                self.places.learn(pairs, self._as_seen)

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()} | {"reads_all": self.view.is_whole}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["reads_all"] and not self.view.is_whole:  # the earliest runs read their goals too
            self._build(())
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def adopt(self, state: dict[str, Any]) -> bool:
        """Take the weights from another run's state, if they fit."""
        matched: list[tuple[nn.Module, Any]] = [(self.models, state["models"])]
        if self.places:
            matched.append((self.places.features, state.get("places", {}).get("features", {})))
        fits = all(_shapes(module.state_dict()) == _shapes(weights) for module, weights in matched)
        for module, weights in matched if fits else ():
            module.load_state_dict(weights)
        return fits

    def _parts(self) -> dict[str, Any]:
        parts = {"models": self.models, "optimizer": self.optimizer, "scaler": self.scaler}
        return parts | ({"places": self.places} if self.places else {}) | self.episodes

    def _as_seen(self, batch: Transitions, raw: bool = False) -> Transitions:
        batch = sent(batch, self.device)
        obs, next_obs = (self.view(side if raw else self.normalizer(side)) for side in (batch.obs, batch.next_obs))
        return batch._replace(obs=obs, next_obs=next_obs)

    @torch.no_grad()
    def _episodic_inputs(self, pairs: Transitions) -> list[np.ndarray]:
        describer = self.places or self.icm
        if self.settings.episodic == "first_visit" or describer is None:
            return [fingerprints(self.view(side), self.frames) for side in pairs[:2]]
        chunks = [describer.features.of_pairs(self._as_seen(pairs.take(rows))) for rows in row_chunks(pairs.obs)]
        return [torch.cat(side).cpu().numpy() for side in zip(*chunks, strict=True)]
