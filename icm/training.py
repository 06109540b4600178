"""The training loop."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import fmean
from typing import Any, Protocol

import torch

from icm.config import Settings
from icm.curiosity.curiosity import Curiosity
from icm.curiosity.lifelong.bonus import Transitions
from icm.curiosity.transitions import successor_rows
from icm.envs.stepping.copies import Envs
from icm.errors import RunError
from icm.maths.normalize import RewardNormalizer
from icm.nets.policy import Policy
from icm.ppo.ppo import PPO
from icm.rollout.breakdown import Breakdown
from icm.rollout.collector import Collector, build_storage
from icm.rollout.updates import Episode, Update, episode_figures
from icm.runs.recorder import Recorder
from icm.runs.visits import visit_rows
from icm.system.interrupts import Interrupts

log = logging.getLogger(__name__)


class Trainer:
    """Curiosity-driven PPO, one update at a time. It writes no files; `assembly.open_trainer` builds one."""

    model_errors = ()  # only `adapt` has a model to measure

    def __init__(self, settings: Settings, policy: Policy, envs: Envs) -> None:
        self.settings, self.policy = settings, policy
        self.storage = build_storage(policy, settings)
        self.ppo = PPO(policy, self.storage, settings)
        self.curiosity = None if settings.curiosity.kind == "none" else Curiosity(policy, settings)
        self.reward_normalizer = RewardNormalizer(settings.env.num_envs, settings.rollout.gamma)
        self.collector = Collector(envs, self.storage, self.ppo.engine, policy.spaces, settings)
        self.breakdown = Breakdown()
        self.updates = self.episodes = 0
        self.extra_steps = envs.probe_steps
        self.recent_returns: deque[float] = deque(maxlen=100)
        self.visits: list[tuple] = []  # the last rollout's rows of visits.csv
        relying = {
            "curiosity.yields": self.curiosity and settings.curiosity.yields,
            "imitation": settings.imitation.weight,
        }
        self._relies_on_success = [name for name, is_on in relying.items() if is_on]
        self._metrics: dict[str, float] = {}
        self._last_ended: float | None = None

    @torch.enable_grad()
    def update(self) -> Update:
        storage, curiosity, normalizer = self.storage, self.curiosity, self.policy.normalizer
        progress = self.updates / self.settings.total_updates
        began, self._metrics = self._last_ended or time.perf_counter(), {}

        with self._timed("collect"):
            self.collector.collect(self.updates)
            starts = storage.fields.masks[:-1, :, 0] == 0
            pairs = Transitions(*storage.icm_tuple(), successor_rows(starts))
            # Statistics stay as they were while acting until the update is done, unless there are none yet.
            if first_data := normalizer.moments.count == 0:
                normalizer.update(pairs.obs)
            self._weigh_rewards()
        if curiosity:
            with self._timed("bonus"):
                bonus, figures = curiosity.score(pairs, starts, progress)
                self._report(figures)
                bonus[self.collector.unseen_rows] = 0
                storage.update_reward(bonus)
        with self._timed("returns"):
            self.ppo.compute_returns()
        with self._timed("policy_update"):
            self._report(self.ppo.update(self.updates, progress))
        if curiosity:
            with self._timed("curiosity_update"):
                curiosity.learn(pairs, self.updates)
        if not first_data:
            normalizer.update(pairs.obs)
        self._require_finite_weights()

        episodes = self.collector.finished_episodes(self.updates)
        storage.after_update()
        self.updates += 1
        return self._conclude(episodes, began)

    @property
    def step(self) -> int:
        return self.updates * self.settings.steps_per_update + self.extra_steps

    @property
    def finished(self) -> bool:
        return self.updates >= self.settings.total_updates

    @property
    def mean_return(self) -> float | None:
        return fmean(self.recent_returns) if self.recent_returns else None

    def summary(self) -> dict[str, Any]:
        return {
            "steps": self.step,
            "episodes": self.episodes,
            "mean_return": self.mean_return,
            "engine": self.ppo.engine.name,
            "device": str(self.policy.device),
            "weights_sha256": self.policy.sha256(),
        } | ({"coordinates": axes.names, "y_down": axes.y_down} if (axes := self.collector.coordinates) else {})

    def state_dict(self) -> dict[str, Any]:
        counts = {
            "updates": self.updates,
            "episodes": self.episodes,
            "recent_returns": list(self.recent_returns),
            "extra_steps": self.extra_steps,
        }
        parts = self._parts() | {"spaces": self.policy.spaces}
        return counts | {name: part.state_dict() for name, part in parts.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.updates, self.episodes = state["updates"], state["episodes"]
        self.extra_steps = state["extra_steps"]
        self.recent_returns.extend(state["recent_returns"])
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Any]:
        names = ("policy", "ppo", "curiosity", "reward_normalizer", "collector", "breakdown")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def _weigh_rewards(self) -> None:
        fields = self.storage.fields
        weights = torch.tensor(self.settings.env.reward_weights or (1.0,))
        parts = fields.extrinsic[..., : len(weights)] * weights
        normalized = self.reward_normalizer(parts, fields.masks[:-1]) if self.settings.env.normalize_reward else parts
        rewards = normalized * self.settings.curiosity.extrinsic_weight
        fields.rewards.zero_()
        fields.rewards[..., : len(weights)] = rewards
        given = parts.sum(-1)
        self._report(
            {
                "reward/mean": float(given.mean()),
                "reward/min": float(given.min()),
                "reward/max": float(given.max()),
                "reward/trained_abs_mean": float(rewards.sum(-1).abs().mean()),
            }
        )

    def _report(self, figures: dict[str, float]) -> None:
        for name, value in figures.items():
            if not math.isfinite(value):
                raise self._diverged(f"{name} is {value}", name.partition("/")[0])
        self._metrics |= figures

    def _require_finite_weights(self) -> None:
        for section, learner in (("ppo", self.ppo), ("curiosity", self.curiosity)):
            if learner and not learner.optimizer.weights.isfinite().all():
                raise self._diverged(f"the {section} update left weights that are NaN or infinite", section)

    def _diverged(self, culprit: str, section: str) -> RunError:
        rate = "curiosity.lr" if section == "curiosity" else "ppo.lr"
        return RunError(
            f"At step {self.step + self.settings.steps_per_update}: {culprit}. Training diverged: lower {rate}, "
            "or keep env.normalize_obs and env.normalize_reward on."
        )

    @contextmanager
    def _timed(self, phase: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._metrics[f"time/{phase}_seconds"] = time.perf_counter() - began

    def _visits(self) -> list[tuple]:
        positions = self.collector.positions()
        novelty = self.curiosity.last_novelty[:, 0].numpy() if self.curiosity else None
        return [] if positions is None else visit_rows(self.step, positions, novelty)

    def _warn_of_assumed_success(self, episodes: list[Episode]) -> None:
        if self._relies_on_success and any(one.success is None and one.found_reward for one in episodes):
            log.warning(
                "The task reports no success, so for %s every episode that returns more than 0 counts as one. "
                'If that is wrong, set env.success_return, or report info["is_success"].',
                " and ".join(self._relies_on_success),
            )
            self._relies_on_success = []

    def _conclude(self, episodes: list[Episode], began: float) -> Update:
        self.episodes += len(episodes)
        self.recent_returns.extend(episode.episode_return for episode in episodes)
        if self.curiosity:
            self.curiosity.scaler.note_episodes(episode.found_reward for episode in episodes)
        self._warn_of_assumed_success(episodes)
        self.visits = self._visits()
        self._last_ended = time.perf_counter()
        self._metrics["time/steps_per_second"] = self.settings.steps_per_update / (self._last_ended - began)
        total_steps = self.settings.total_updates * self.settings.steps_per_update
        endings = self.collector.endings
        metrics = episode_figures(episodes) | self.breakdown.figures(endings) | self._metrics
        return Update(self.step, total_steps, metrics, episodes, self.mean_return, [end.details for end in endings])


class Learner(Protocol):
    @property
    def finished(self) -> bool: ...

    def update(self) -> Update: ...


def train_to_end(
    trainer: Learner,
    recorder: Recorder,
    interrupts: Interrupts,
    evaluate: Callable[[Update], None],
    callback: Callable[[Update], bool | None] | None,
) -> None:
    while not trainer.finished:
        update = trainer.update()
        try:
            evaluate(update)
        finally:  # the update is finished, whatever cuts its evaluation short
            with interrupts.deferred():
                recorder.log(update)
                recorder.checkpoint_if_due(update)
        interrupts.check()
        if callback and (answer := callback(update)) is not None and not answer:
            break
