"""Running a bonus over rollouts: scoring one, and learning from it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from icm.config import Settings
from icm.config.settings import CuriositySettings
from icm.curiosity.bonus import Bonus, Transitions
from icm.curiosity.constant import Constant
from icm.curiosity.count import Count
from icm.curiosity.custom import CustomBonus
from icm.curiosity.disagreement import Disagreement
from icm.curiosity.episodic import Elliptical, FirstVisit, NoveltyDifference, fingerprints
from icm.curiosity.icm import ICM
from icm.curiosity.neighbours import shuffled_runs
from icm.curiosity.rnd import RND
from icm.curiosity.scaling import BonusScaler
from icm.devices import prefetched, resident, sent
from icm.envs.observations import ObservationLayout
from icm.envs.spaces import Spaces
from icm.errors import InputError
from icm.kernels import why_no_kernels
from icm.nets.adam import FlatAdam
from icm.nets.chunks import row_chunks
from icm.nets.dense import seeded_torch
from icm.nets.policy import Policy
from icm.nets.views import View
from icm.seeding import stream_seed

if TYPE_CHECKING:
    from icm.curiosity.compiled_icm import CompiledICM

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
        own = [self.bonus] if self.icm in (None, self.bonus) else [self.bonus, self.icm]
        self.models = nn.ModuleList(own).to(self.device).eval()
        self._learners = [model for model in own if any(weight.requires_grad for weight in model.parameters())]
        self.optimizer = FlatAdam(self.models)
        self.compiled = self._compile(spaces)
        self.scaler = BonusScaler(self.settings)
        self.episodes = self.new_episodes(settings.env.num_envs)
        self.last_novelty = torch.zeros(0, 1)  # of the last rollout scored, for the heat maps

    def _compile(self, spaces: Spaces) -> "CompiledICM | None":
        """The kernels train the usual ICM on a dense encoder, and nothing else."""
        own, settings = self.settings, self._all_settings
        usual = own.features == "inverse" and own.feature_size and not own.forward_trains_encoder
        dense = not (spaces.observations.images or settings.policy.encoder)
        if settings.engine == "torch" or why_no_kernels(self.device) or type(self.icm) is not ICM:
            return None
        if not (usual and dense and self._learners == [self.icm]):
            return None
        from icm.curiosity.compiled_icm import CompiledICM

        return CompiledICM(self.icm, self.optimizer, spaces, settings.steps_per_update)

    def new_episodes(self, num_envs: int) -> OpenEpisodes:
        parts: OpenEpisodes = {}
        if self.settings.noveld is not None:
            parts["difference"] = NoveltyDifference(num_envs, self.settings.noveld)
        if self.settings.episodic == "first_visit":
            parts["gate"] = FirstVisit(num_envs)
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
            score, chunk_figures = self.bonus.score(self._prepared(pairs, rows, raw=self.bonus.exact))
            scores.append(score.cpu())
            for name, value in chunk_figures.items():
                figures[f"curiosity/{name}"] += float(value) * len(score) / len(pairs.action)
        return torch.cat(scores), figures

    def learn(self, pairs: Transitions, update: int) -> None:
        for chunk in row_chunks(pairs.obs) if self.bonus.exact else ():
            self.bonus.remember(self._prepared(pairs, chunk, raw=True))
        with seeded_torch(stream_seed(self.seed, "curiosity minibatches", update)):
            if self.compiled:
                self.compiled.learn(self._prepared(pairs._replace(successors=None), slice(None)))
            elif self._learners:
                self._learn_in_torch(pairs)

    def _learn_in_torch(self, pairs: Transitions) -> None:
        own, envs, in_runs = self.settings, self._all_settings.env.num_envs, bool(self.icm and self.view.layout.images)
        pairs = pairs if in_runs else pairs._replace(successors=None)
        pairs = Transitions(*resident(pairs[:3], self.device), pairs.successors)
        self.models.train()
        for _ in range(own.epochs):
            order = shuffled_runs(len(pairs.action), envs) if in_runs else torch.randperm(len(pairs.action))
            for batch in prefetched((pairs.take(rows) for rows in order.split(own.batch_size)), self.device):
                first, *others = (model.loss(self._as_seen(batch)) for model in self._learners)
                self.optimizer.minimize(sum(others, first), own.lr)
        self.models.eval()

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()} | {"reads_all": self.view.is_whole}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state.get("reads_all", True) and not self.view.is_whole:  # the earliest runs read their goals too
            self._build(())
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def adopt(self, state: dict[str, Any]) -> bool:
        """Take the weights from another run's state, if they fit."""
        theirs, ours = state["models"], self.models.state_dict()
        fits = theirs.keys() == ours.keys() and all(np.shape(theirs[name]) == np.shape(ours[name]) for name in ours)
        if fits:
            self.models.load_state_dict(theirs)
        return fits

    def _parts(self) -> dict[str, Any]:
        return {"models": self.models, "optimizer": self.optimizer, "scaler": self.scaler} | self.episodes

    def _prepared(self, pairs: Transitions, rows: slice, raw: bool = False) -> Transitions:
        return self._as_seen(sent(pairs.take(rows), self.device), raw)

    def _as_seen(self, batch: Transitions, raw: bool = False) -> Transitions:
        obs, next_obs = (self.view(side if raw else self.normalizer(side)) for side in (batch.obs, batch.next_obs))
        return batch._replace(obs=obs, next_obs=next_obs)

    @torch.no_grad()
    def _episodic_inputs(self, pairs: Transitions) -> list[np.ndarray]:
        if self.settings.episodic == "first_visit" or self.icm is None:
            return [fingerprints(self.view(side), self.frames) for side in pairs[:2]]
        chunks = [self.icm.features.of_pairs(self._prepared(pairs, rows)) for rows in row_chunks(pairs.obs)]
        return [torch.cat(side).cpu().numpy() for side in zip(*chunks, strict=True)]
