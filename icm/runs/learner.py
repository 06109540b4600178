"""A trainer as a run sees it: built from settings, with a state to save and figures to record."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from icm.agents.agent import Agent
from icm.config import Settings
from icm.config.settings import EnvSettings
from icm.envs.making import EnvFactory, make_env
from icm.envs.spaces.spaces import Spaces
from icm.envs.stepping.copies import Envs
from icm.envs.stepping.opening import open_envs
from icm.exploration.recipe import Plan
from icm.ppo.ppo import PPO
from icm.rollout.progress import Progress
from icm.rollout.rewards import RewardScaler
from icm.rollout.rollout import Rollout
from icm.rollout.updates import Update
from icm.runs import assembly, visits
from icm.runs.batches import fitted_to_batch
from icm.runs.folder import VISITS
from icm.runs.monitoring import Monitor
from icm.runs.room import require_room_for_models
from icm.runs.saved import agent_of, take_weights
from icm.runs.stopping import SolvedTrials
from icm.system.devices import choose_device
from icm.system.imports import garbage_kept
from icm.system.resources import keep_freed_memory, limited_threads
from icm.system.seeding import stream_seed
from icm.training import Trainer

log = logging.getLogger(__name__)


class Learner(Trainer):
    """It has fresh weights. Follow with `start` or `restore`."""

    def __init__(self, settings: Settings, envs: Envs, additions: assembly.Additions | None = None) -> None:
        additions = additions or assembly.Additions()
        require_room_for_models(envs.spaces.observations, settings)
        policy = assembly.build_policy(envs.spaces, settings)
        assembly.require_room_for_rollout(policy, settings)
        names_gpu = settings.device.startswith("cuda")
        shares_gpu = names_gpu and envs.gpu and choose_device(envs.gpu, True) == policy.device
        if shares_gpu:
            envs.leave_observations_on(policy.device)
        storage = assembly.build_storage(policy, settings, obs_device=policy.device if shares_gpu else None)
        memory = assembly.build_memory(settings)
        losses = [
            *assembly.build_extra_losses(policy, settings, memory),
            *(new(policy) for new in additions.extra_losses),
        ]
        engine = "together" if settings.env.legacy and settings.engine == "auto" else settings.engine
        ppo = PPO(policy, storage, settings.ppo, settings.rollout, settings.seed, losses, engine, settings.schedule)
        collector, self._overlap = assembly.build_collector(envs, ppo, settings, engine)
        reward_scaler = RewardScaler(settings.env, settings.rollout.gamma, settings.curiosity.extrinsic_weight)
        curiosity = assembly.build_curiosity(policy, settings)
        progress = Progress(settings.total_steps, settings.steps_per_update, envs.probe_steps)
        recipe = None if additions.start_source else assembly.build_recipe(settings, collector, curiosity, ppo)
        if additions.start_source:
            collector.take_starts_from(additions.start_source)
        super().__init__(policy, storage, collector, reward_scaler, curiosity, ppo, progress, recipe)
        self.settings, self.envs, self.memory, self._own_source = settings, envs, memory, additions.start_source
        self.trials = SolvedTrials(settings.stop.success_rate, collector) if settings.stop.success_rate else None
        self.monitor = Monitor(self.agent(), envs.spare, settings, self.curiosity) if envs.spare else None
        self._axes = collector.axes
        self.table_columns: dict[str, Sequence[str]] = {VISITS: visits.COLUMNS} if self._axes else {}
        self.table_rows: dict[str, list[tuple]] = {}  # the last update's, by file
        self.precious = False  # whether the last update is too costly to lose
        relying = {
            "curiosity.yields": self.curiosity and settings.curiosity.yields is True,
            "imitation": memory is not None,
        }
        self._relying_on_success = [name for name, is_on in relying.items() if is_on]
        self._say_what_was_chosen()

    def start(self) -> None:
        """Begin at step 0, from another run's weights and statistics if `init_from` names one."""
        if self.settings.init_from:
            take_weights(self, self.settings, self.settings.init_from)
        if self.recipe and (name := self.settings.imitation.dataset):  # checkpoints then hold what is needed of it
            self.recipe.demonstrations = assembly.build_demonstrations(name, self.envs.spaces, self.settings)
        self.collector.start()
        if not self.collector.saw_action_masks:
            self.envs.spaces.require_fitting_mask_key()
        if self.policy.bits and not self.settings.init_from:
            first = {name: part[0] for name, part in self.collector.storage.fields.obs.items()}
            self.policy.bits.start_from(self.policy.actor_view(first))

    def restore(self, state: dict[str, Any]) -> None:
        self.policy.spaces.require_same_as(Spaces.from_state(state["spaces"]), "This run")
        if self.recipe and "recipe" in state:  # first, since it decides what the others hold
            self.recipe.load_state_dict(state["recipe"], state["progress"]["updates"])
        for name, part in self._parts().items():
            if name in state:  # it may have been switched on since
                part.load_state_dict(state[name])
        self.collector.step = self.progress.step

    def collect(self) -> Rollout:
        return self._overlap.next_rollout(self.progress.updates) if self._overlap else super().collect()

    def learn(self, rollout: Rollout, plan: Plan) -> None:
        step = self.progress.step + rollout.env_steps
        # A start source changes what is learned from while it steps.
        if self._overlap and not self.collector.start_source and step < self.settings.total_steps:
            self._overlap.collect_during(partial(super().learn, rollout, plan), self.progress.updates + 1)
        else:
            super().learn(rollout, plan)
        if self._axes:
            novelty = self.curiosity.last_novelty[:, 0].numpy() if self.curiosity else None
            self.table_rows = {VISITS: visits.visit_rows(step, list(rollout.positions), novelty)}

    def update(self) -> Update:
        update = super().update()
        if self._relying_on_success and any(one.success is None and one.found_reward for one in update.episodes):
            log.warning(
                "The task reports no success, so for %s every episode that returns more than 0 counts as one. "
                'If that is wrong, set env.success_return, or report info["is_success"].',
                " and ".join(self._relying_on_success),
            )
            self._relying_on_success = []
        if self.trials and (figures := self.trials.after(update)):
            self.progress.step = self.collector.step
            is_last = self.progress.finished or self.trials.solved
            total_steps = self.progress.step if is_last else update.total_steps
            return dataclasses.replace(
                update, step=self.progress.step, total_steps=total_steps, metrics=update.metrics | figures
            )
        return update

    @property
    def finished(self) -> bool:
        return self.progress.finished or bool(self.trials and self.trials.solved)

    def agent(self, folder: Path = Path()) -> Agent:
        """It shares the policy, and asks for the wrappers' statistics as they are at the time."""
        statistics = partial(self.envs.call_one, 0, "statistics")
        seen = self.collector.saw_action_masks, self.progress.success_rate is not None
        return agent_of(self.policy, self.settings, folder, self.progress.step, statistics, *seen)

    def summary(self) -> dict[str, Any]:
        return (
            {
                "steps": self.progress.step,
                "episodes": self.progress.episodes,
                "mean_return": self.progress.mean_return,
                "success_rate": self.progress.success_rate,
                "engine": self.ppo.engine.name,
                "device": str(self.policy.device),
                "weights_sha256": self.policy.sha256(),
            }
            | ({"coordinates": self._axes.names, "y_down": self._axes.y_down} if self._axes else {})
            | ({"task": self.recipe.task._asdict()} if self.recipe and self.recipe.task else {})
            | ({"solved": self.trials.solved} if self.trials else {})
        )

    def state_dict(self) -> dict[str, Any]:
        parts = self._parts() | {"spaces": self.policy.spaces} | ({"recipe": self.recipe} if self.recipe else {})
        return {name: part.state_dict() for name, part in parts.items()}

    def _parts(self) -> dict[str, Any]:
        parts = {
            "progress": self.progress,
            "policy": self.policy,
            "ppo": self.ppo,
            "curiosity": self.curiosity,
            "memory": self.memory,
            "reward_normalizer": self.reward_scaler.normalizer,
            "start_source": self._own_source,
            "trials": self.trials,
            "collector": self._overlap or self.collector,
        }
        return {name: part for name, part in parts.items() if hasattr(part, "state_dict")}

    def _say_what_was_chosen(self) -> None:
        for name, type_name in self.envs.spaces.left_out().items():
            if self.settings.env.obs_kinds.get(name) != "ignore":
                log.warning("The observation's '%s' (%s) cannot be encoded, and is left out.", name, type_name)
        if self.ppo.engine.why_torch and self.settings.engine == "auto":
            log.warning("Using the torch engine, because %s.", self.ppo.engine.why_torch)


@contextmanager
def training_envs(
    settings: Settings, env: EnvSettings, factory: EnvFactory | None, build_spare: EnvFactory | None = None
) -> Iterator[Envs]:
    """Open, and within the run's limit of threads."""
    opening = open_envs(env, stream_seed(settings.seed, "episodes"), factory, build_spare)
    # The second limit is for any BLAS that the environment loaded.
    with limited_threads(settings.threads), opening as envs, limited_threads(settings.threads):
        if envs.spaces.observations.images:
            keep_freed_memory()
        yield envs


@contextmanager
def open_learner(
    settings: Settings, factory: EnvFactory | None = None, additions: assembly.Additions | None = None
) -> Iterator[Learner]:
    require_room_for_models(None, settings)
    render_mode = "rgb_array" if settings.evaluation.gif else None
    build_spare = partial(make_env, settings.env, factory, render_mode) if settings.evaluation.every_steps else None
    with training_envs(settings, settings.env, factory, build_spare) as envs:
        with garbage_kept():
            learner = Learner(settings if envs.can_replay else fitted_to_batch(settings, envs), envs, additions)
        yield learner
