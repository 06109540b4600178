"""A bonus over rollouts: features, times a lifelong part, times an episodic part. It needs no policy and no PPO."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from icm.curiosity.episodic.gates import NoveltyDifference
from icm.curiosity.episodic.parts import EPISODIC, Episodic
from icm.curiosity.episodic.places import Places
from icm.curiosity.inputs import Blueprint, Inputs, curious_keys
from icm.curiosity.learning import choose_learning
from icm.curiosity.lifelong.bonus import Bonus
from icm.curiosity.lifelong.constant import Constant
from icm.curiosity.lifelong.count import Count
from icm.curiosity.lifelong.custom import CustomBonus
from icm.curiosity.lifelong.disagreement import Disagreement
from icm.curiosity.lifelong.doubt import Doubt
from icm.curiosity.lifelong.icm import ICM
from icm.curiosity.lifelong.rnd import RND
from icm.curiosity.replay import Replay
from icm.curiosity.scaling import BonusScaler
from icm.curiosity.transitions import Transitions
from icm.envs.spaces.spaces import Spaces
from icm.nets.adam import FlatAdam
from icm.nets.chunks import row_chunks
from icm.nets.dense import seeded_torch
from icm.nets.normalizer import ObservationNormalizer
from icm.nets.views import View
from icm.rollout.storage import Observations
from icm.system.nested import take_rows
from icm.system.seeding import seeded_globals, stream_seed

LIFELONG: dict[str, Callable[[Blueprint], Bonus]] = {
    "icm": ICM,
    "rnd": RND,
    "disagreement": Disagreement,
    "count": Count,
    "constant": Constant,
}
SOUND_SKILL = 0.3  # the share of the way from chance to naming every action
OpenEpisodes = dict[str, Any]  # the parts that remember an episode, by name


class Curiosity:
    """Takes raw rows, as `storage.icm_tuple()` gives them. Whoever owns `normalizer` keeps it up to date."""

    def __init__(
        self, blueprint: Blueprint, normalizer: ObservationNormalizer, seed: int, schedule: Sequence[float] = ()
    ) -> None:
        self._schedule = schedule
        self.settings, self._blueprint, self._normalizer, self._seed = blueprint.settings, blueprint, normalizer, seed
        self._build(curious_keys(blueprint.spaces.observations, self.settings))

    def _build(self, keys: Sequence[str]) -> None:
        whole = self._blueprint
        view = View(whole.spaces.observations, keys, "curiosity.keys")
        self.inputs = Inputs(view, self._normalizer, whole.device)
        blueprint = whole._replace(spaces=Spaces(view.layout, whole.spaces.actions))
        with self._seeded("curiosity weights", 0):
            self.bonus = LIFELONG.get(self.settings.kind, CustomBonus)(blueprint)
            build_episodic = EPISODIC.get(self.settings.episodic)
            self.episodic = build_episodic(blueprint, self.bonus) if build_episodic else None
            doubts = type(self.bonus) is ICM and self.settings.measure == "doubt"
            self.doubt = Doubt(self._icm.features.size) if doubts else None
        self.second_episodic: Episodic | None = None
        other = self.episodic and self.episodic.model
        self.places = other if isinstance(other, Places) else None
        models = [self.bonus, other] if isinstance(other, Bonus) and other is not self.bonus else [self.bonus]
        self.models = nn.ModuleList(models).to(whole.device).eval()
        self.optimizer = FlatAdam(self.models)
        self.learning = choose_learning(self.models, self.optimizer, blueprint)
        replays = self.settings.replay and self.settings.kind == "icm" and not whole.spaces.observations.images
        self.replay = Replay(self.settings.replay) if replays else None
        self.scaler = BonusScaler(self.settings, self._schedule)
        self.episodes = self.new_episodes(whole.num_envs)
        self.last_novelty = torch.zeros(0, 1)  # of the last rollout scored, for the heat maps

    @property
    def _icm(self) -> ICM:
        assert isinstance(self.bonus, ICM)
        return self.bonus

    @property
    def weights(self) -> list[Tensor]:
        return [learner.optimizer.weights for learner in (self, self.places) if learner]

    def multiply_by(self, episodic: Episodic) -> None:
        """Take on an episodic part that has no model."""
        self.episodic, self.places = episodic, None
        self.episodes["gate"] = episodic.new_gate(self._blueprint.num_envs)

    def also_multiply_by(self, episodic: Episodic) -> None:
        """The same, beside the one that it has."""
        self.second_episodic = episodic
        self.episodes["second_gate"] = episodic.new_gate(self._blueprint.num_envs)

    def new_episodes(self, num_envs: int) -> OpenEpisodes:
        parts: OpenEpisodes = {}
        if self.settings.noveld is not None:
            parts["difference"] = NoveltyDifference(num_envs, self.settings.noveld)
        return parts | {name: part.new_gate(num_envs) for name, part in self._episodic_parts().items()}

    def score(
        self, transitions: Transitions, is_first: Tensor, update: int, progress: float, share: float = 1.0
    ) -> tuple[Tensor, dict[str, float]]:
        """That share of the scaled bonus of each row, before the clip. `is_first` is [time, env]."""
        for rows in self.inputs.chunks_of(transitions) if self.bonus.whitens else ():
            self.bonus.take_statistics(self.inputs(transitions.take(rows)))
        with self._seeded("curiosity scores", update):
            self.last_novelty, figures = self.novelty(transitions, is_first.numpy(), self.episodes, visits=True)
        bonus = share * self.scaler(self.last_novelty, progress)
        clipped = bonus.clamp(-self.scaler.clip, self.scaler.clip)
        return bonus, figures | {
            "curiosity/novelty": float(self.last_novelty.mean()),
            "curiosity/scale": share * self.scaler.scale_at(progress),
            "curiosity/bonus_mean": float(clipped.mean()),
            "curiosity/bonus_abs_mean": float(clipped.abs().mean()),
            "curiosity/bonus_max": float(clipped.max()),
            "curiosity/bonus_clip_fraction": float((clipped != bonus).float().mean()),
        }

    def novelty(
        self, transitions: Transitions, is_first: np.ndarray, episodes: OpenEpisodes, visits: bool = False
    ) -> tuple[Tensor, dict[str, float]]:
        """The bonus before scaling, [rows, 1]: the model's score, then NovelD's difference, times the episodic part."""
        scores, figures = self.model_scores(transitions, visits)
        novelty = scores.numpy().reshape(is_first.shape)
        if "difference" in episodes:
            if self.bonus.squared and not self.doubt:
                novelty = np.sqrt(2 * novelty)  # NovelD compares the distances themselves
            novelty = episodes["difference"](novelty, is_first)
        gate = np.ones(is_first.shape, np.float32)
        for name, part in self._episodic_parts().items():
            described = part.describe(transitions, self.inputs)
            before, after = (side.reshape(*is_first.shape, *side.shape[1:]) for side in described)
            gate = gate * episodes[name](before, after, is_first)
            figures["curiosity/episodic_mean"] = float(gate.mean())
        return torch.from_numpy(novelty * gate).view(-1, 1), figures

    @torch.no_grad()
    def model_scores(self, transitions: Transitions, visits: bool = False) -> tuple[Tensor, dict[str, float]]:
        """`visits` says that these are steps of training, which have not been scored yet."""
        scores, read = [], self._icm.arrivals if self.doubt else self.bonus.score
        figures: dict[str, float] = defaultdict(float)
        for rows in self.inputs.chunks_of(transitions):
            score, chunk_figures = read(self.inputs(transitions.take(rows), raw=self.bonus.exact))
            scores.append(score.cpu())
            for name, value in chunk_figures.items():
                figures[f"curiosity/{name}"] += float(value) * len(score) / len(transitions.action)
        return self.doubt(torch.cat(scores), visits) if self.doubt else torch.cat(scores), figures

    @torch.no_grad()
    def doubt_at(self, obs: Observations) -> np.ndarray:
        assert self.doubt
        return self.doubt(self._features(obs)).numpy()

    def _features(self, obs: Observations) -> Tensor:
        chunks = (self.inputs.of(take_rows(obs, rows)) for rows in row_chunks(obs, self.inputs.device))
        return torch.cat([self._icm.features(chunk) for chunk in chunks]).cpu()

    @torch.no_grad()
    def sound_features(self, transitions: Transitions) -> np.ndarray | None:
        """The ICM's features before each step, if its inverse model has taught them anything."""
        if not (isinstance(self.bonus, ICM) and self.settings.features == "inverse"):
            return None
        figures = self.model_scores(transitions)[1]
        accuracy, chance = figures["curiosity/inverse_accuracy"], figures["curiosity/inverse_chance"]
        if accuracy - chance <= SOUND_SKILL * (1 - chance):
            return None
        return self._features(transitions.obs).numpy()

    def learn(self, transitions: Transitions, update: int) -> None:
        self.lesson(transitions, update)()

    def lesson(self, transitions: Transitions, update: int) -> Callable[[], None]:
        """It does all that draws from a global generator now. Any thread may do the rest, which it returns."""
        limit = self.settings.learn_steps
        if self.bonus.exact:
            for rows in self.inputs.chunks_of(transitions):
                self.bonus.remember(self.inputs(transitions.take(rows), raw=True))
        if limit is not None and update * len(transitions.action) >= limit:
            return _nothing
        with self._seeded("curiosity minibatches", update):
            mixed = self.replay.mixed_with(transitions) if self.replay else transitions
            orders = [self.learning.order(len(mixed.action)) for _ in range(self.settings.epochs)]
            rest: Callable[[], None] = partial(self.learning, mixed, self.inputs, orders)
            if self.settings.own_class or self._blueprint.encoder.encoder:  # the user's modules may draw too
                rest()
                rest = _nothing
            if self.places:
                self.places.learn(transitions, self.inputs)
        return rest

    def state_dict(self) -> dict[str, Any]:
        states = {name: part.state_dict() for name, part in self._parts().items()}
        return states | {"reads_all": self.inputs.view.is_whole}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["reads_all"] and not self.inputs.view.is_whole:  # the earliest runs read their goals too
            self._build(())
        for name, part in self._parts().items():
            if name in state:  # it may have been switched on since
                part.load_state_dict(state[name])

    def adopt(self, state: dict[str, Any]) -> bool:
        """Take the weights from another run's state, if they fit."""
        matched: list[tuple[nn.Module, Any]] = [(self.models, state.get("models", {}))]
        if self.places:
            matched.append((self.places.features, state.get("places", {}).get("features", {})))
        fits = all(_shapes(module.state_dict()) == _shapes(weights) for module, weights in matched)
        for module, weights in matched if fits else ():
            module.load_state_dict(weights)
        return fits

    @contextmanager
    def onlooking(self) -> Iterator[None]:
        """For scoring an episode outside of training. The user's own bonus may change as it scores, so a copy does."""
        bonus = self.bonus
        self.bonus = copy.deepcopy(bonus) if self.settings.own_class else bonus
        try:
            with self._seeded("onlooking", 0):
                yield
        finally:
            self.bonus = bonus

    def _seeded(self, stream: str, update: int) -> AbstractContextManager[None]:
        """The user's own bonus may draw from any global generator."""
        seed = stream_seed(self._seed, stream, update)
        return seeded_globals(seed) if self.settings.own_class else seeded_torch(seed)

    def _episodic_parts(self) -> dict[str, Episodic]:
        """By the name of each one's gate."""
        return {name: part for name, part in (("gate", self.episodic), ("second_gate", self.second_episodic)) if part}

    def _parts(self) -> dict[str, Any]:
        parts = {"models": self.models, "optimizer": self.optimizer, "scaler": self.scaler}
        optional = {"places": self.places, "replay": self.replay, "doubt": self.doubt}
        return parts | {name: part for name, part in optional.items() if part} | self.episodes


def _nothing() -> None:
    pass


def _shapes(weights: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(np.shape(value)) for name, value in weights.items()}
