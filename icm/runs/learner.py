"""A trainer as a run sees it: built from settings, with a state to save and figures to record."""

import dataclasses
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from icm.agents.agent import Agent
from icm.assembly import method, parts
from icm.assembly.batches import fitted_to_batch
from icm.assembly.room import require_room_for_models
from icm.config import Settings
from icm.config.constants import CONSTANTS
from icm.config.settings import EnvSettings
from icm.envs.making import EnvFactory, make_env
from icm.envs.spaces.readings import Readings
from icm.envs.spaces.spaces import Spaces
from icm.envs.stepping.copies import Envs
from icm.envs.stepping.opening import open_envs
from icm.errors import InputError
from icm.learners import noticing
from icm.learners.findings import findings_of, sampled_success, summary_of
from icm.learners.horizon import Horizon
from icm.learners.permits import cost_of
from icm.learners.players import CURIOUS, DEMONSTRATIONS, Player
from icm.learners.stopping import SolvedTrials
from icm.logs import visits
from icm.ppo.ppo import PPO
from icm.rollout.progress import Progress
from icm.rollout.rollout import Rollout
from icm.rollout.updates import Update
from icm.runs.monitoring import Monitor
from icm.runs.saved import SavedRun, agent_of, take_weights
from icm.saving.folder import VISITS
from icm.system.imports import garbage_kept
from icm.system.resources import keep_freed_memory, limited_threads, usable_cores
from icm.system.seeding import stream_seed
from icm.training import Trainer

EnvsOpener = Callable[[EnvSettings, int, EnvFactory | None, EnvFactory | None], AbstractContextManager[Envs]]
_OF_HARDWARE = " Nothing is replayed, walked at random or tried. If that is safe here, set env.cost=dear."

log = logging.getLogger(__name__)


class Learner(Trainer):
    """It has fresh weights. Follow with `start` or `restore`."""

    def __init__(self, settings: Settings, envs: Envs, additions: parts.Additions | None = None) -> None:
        self._additions = additions or parts.Additions()
        self._has_free_cores = settings.threads == "auto" and usable_cores() > 1
        self.horizon = Horizon() if settings.stop.by_itself else None
        self._build(settings, envs, Progress(settings.total_steps, settings.steps_per_update, envs.probe_steps))
        if self.horizon:
            self._end_at(CONSTANTS.longest_search)
        self._say_what_was_chosen()

    def _build(self, settings: Settings, envs: Envs, progress: Progress) -> None:
        additions = self._additions
        require_room_for_models(envs.spaces.observations, settings)
        inherits = settings.init_from and settings.policy.activation == "auto"
        inherited = SavedRun(str(settings.init_from)).settings.policy.activation if inherits else None
        settings = method.with_activation(settings, envs.spaces, inherited)
        policy = parts.build_policy(envs.spaces, settings)
        parts.require_room_for_rollout(policy, settings)
        shares_gpu = parts.keeps_observations_on_gpu(envs, policy, settings)
        if shares_gpu:
            envs.leave_observations_on(policy.device)
        storage = parts.build_storage(policy, settings, obs_device=policy.device if shares_gpu else None)
        losses = [*parts.build_extra_losses(policy, settings), *(new(policy) for new in additions.extra_losses)]
        ppo = PPO(
            policy, storage, settings.ppo, settings.rollout, settings.seed, losses, settings.engine, settings.schedule
        )
        collector, self._overlap = parts.build_collector(envs, ppo, settings)
        reward_scaler = parts.build_reward_scaler(settings)
        curiosity = parts.build_curiosity(policy, settings)
        super().__init__(policy, storage, collector, reward_scaler, curiosity, ppo, progress)
        self.settings, self.envs, self._own_guest = settings, envs, additions.guest
        self.experience = None if additions.guest else method.equip(self, settings)
        if additions.guest:
            collector.lend_to(additions.guest)
        self.agent_player = self.team.judge.agent if self.team else Player(CURIOUS, policy, ppo.engine.actor)
        target = settings.stop.success_rate
        self.trials = SolvedTrials(target, collector, self.agent_player.actor) if target else None
        self.monitor = Monitor(self.agent(), envs.spare, settings, self.curiosity) if envs.spare else None
        self._axes = collector.axes
        self.table_columns: dict[str, Sequence[str]] = {VISITS: visits.COLUMNS} if self._axes else {}
        self.table_rows: dict[str, list[tuple]] = {}  # the last update's, by file
        self.precious = False  # whether the last update is too costly to lose
        self._needs_success = bool(self.curiosity) and settings.curiosity.yields is True

    def _read_also(self, readings: Readings) -> None:
        """Every network and the store are then built anew, for the wider observation."""
        if not (self.envs.can_replay and noticing.fits_readings(self.policy, self.settings)):
            raise InputError(
                "These weights read a memory, a centred map or named squares, which needs single environments, one "
                "frame, and no choice of keys, encoder, estimator or recurrent layer."
            )
        self.envs.read_also(readings)
        self._build(self.settings, self.envs, self.progress)
        self.collector.step, self.collector.total_steps = self.progress.step, self.progress.wanted_steps

    def start(self) -> None:
        """Begin at step 0, from another run's weights and statistics if `init_from` names one."""
        if self.settings.init_from:
            source = SavedRun(self.settings.init_from)
            self.policy.spaces.require_same_as(source.spaces, f"init_from: {self.settings.init_from}")
            if readings := source.spaces.observations.readings:
                self._read_also(readings)
            take_weights(self, self.settings, source)
            self.policy.breaks_loops = False
        if self.aids.demonstrations and self.experience:  # checkpoints then hold what is needed of the dataset
            store = self.team.store if self.team else self.experience.add
            traces = parts.read_dataset(self.envs.spaces, self.settings)
            self.aids.demonstrations.episodes = [
                episode for trace in traces if (episode := store(trace, DEMONSTRATIONS))
            ]
        self.collector.start()
        if not self.collector.saw_action_masks:
            self.envs.spaces.require_fitting_mask_key()
        if self.policy.bits and not self.settings.init_from:
            first = {name: part[0] for name, part in self.collector.storage.fields.obs.items()}
            self.policy.bits.start_from(self.policy.actor_view(first))
        self.agent_player.policy.load_state_dict(self.policy.state_dict())

    def restore(self, state: dict[str, Any]) -> None:
        self.policy.spaces.require_same_as(saved := Spaces.from_state(state["spaces"]), "This run")
        if saved.observations.readings:
            self._read_also(saved.observations.readings)
        self.policy.load_state_dict(state.get("curious_policy", state["policy"]))
        for name, part in self._parts().items():
            if name in state and part is not self.policy:  # it may have been switched on since
                part.load_state_dict(state[name])
        self.collector.step = self.progress.step
        if self.aids.visits:
            self.aids.visits.hide_noise_from(self.curiosity)
        if self.horizon:
            self._end_at(state.get("last_step", CONSTANTS.longest_search))
        if self.team:
            self.team.begin(self.progress.updates)
            if self.settings.env.cost == "auto":
                self._take_cost(state.get("cost", "auto"))
            self.team.take_settings(self.settings)

    def collect(self) -> Rollout:
        rollout = self._overlap.next_rollout(self.progress.updates) if self._overlap else super().collect()
        if self.team and self.settings.env.cost == "auto" and self.collector.step >= CONSTANTS.warm_up_steps:
            seconds = self.envs.call_one(0, "seconds_per_step")
            self._take_cost(cost := cost_of(seconds, self.settings))
            self.team.take_settings(self.settings)
            log.warning(
                "A step takes %.2g ms, so env.cost is %s.%s", 1000 * seconds, cost, _OF_HARDWARE * (cost == "hardware")
            )
        return rollout

    def learn(self, rollout: Rollout) -> None:
        step = self.progress.step + rollout.env_steps
        # A guest changes what is learned from while it steps.
        if self._overlap and not self.collector.guest and step < self.settings.total_steps:
            self._overlap.collect_during(partial(super().learn, rollout), self.progress.updates + 1)
        else:
            super().learn(rollout)
        if self._axes:
            novelty = self.curiosity.last_novelty[:, 0].numpy() if self.curiosity else None
            self.table_rows = {VISITS: visits.visit_rows(step, list(rollout.positions), novelty)}

    def update(self) -> Update:
        self._notice()
        with self._helpers_at_work():
            update = super().update()
        if self.horizon and self.team and not self.finished:
            self._end_at(self.horizon.last_step(self.team, update.step, self.progress.wanted_steps))
        if self._needs_success and update.episodes and update.success_rate is None:
            log.warning('No success is defined, so curiosity.yields needs info["is_success"] or env.success_return.')
            self._needs_success = False
        if self.trials and (figures := self.trials.after(update)):
            self.progress.step = self.collector.step
            is_last = self.progress.finished or self.trials.solved
            total_steps = self.progress.step if is_last else update.total_steps
            return dataclasses.replace(
                update, step=self.progress.step, total_steps=total_steps, metrics=update.metrics | figures
            )
        return update

    def _helpers_at_work(self) -> ExitStack:
        """Beside a GPU they would only wait for it, and a graph cannot be recorded while another thread uses it."""
        stack, replay = ExitStack(), self.team and self.team.replay
        if self._has_free_cores and self.policy.device.type == "cpu":
            stack.enter_context(self.helper.at_work())
            if replay and not self.settings.policy.encoder:
                stack.enter_context(replay.helper.at_work())
        return stack

    def _end_at(self, step: int) -> None:
        self.collector.total_steps = min(step, self.settings.total_steps)
        self.progress.end_at(self.collector.total_steps)

    def _notice(self) -> None:
        """Before an update, so that a checkpoint never holds an agent that has learned nothing."""
        team, step, before = self.team, self.progress.step, self.progress.step_before
        fits = self.envs.can_replay and self.settings.has_default_method and not self.settings.init_from
        if not (team and fits and noticing.fits_readings(self.policy, self.settings)):
            return
        if found := noticing.more_readings(team, self.settings, before, step):
            log.warning("%s Learning begins again with it, at step %s.", found[1], f"{step:,}")
            self._read_also(found[0])
            assert self.team
            self.team.succeed(team, step)
            self.team.begin(self.progress.updates)
            self.start()

    @property
    def finished(self) -> bool:
        return self.progress.finished or bool(self.trials and self.trials.solved)

    @property
    def stopped_because(self) -> str | None:
        """If it has ended by itself."""
        is_early = self.progress.finished and self.progress.wanted_steps < self.settings.total_steps
        return self.horizon.reason if self.horizon and is_early else None

    def agent(self, folder: Path = Path()) -> Agent:
        """It shares the policy, and asks for the wrappers' statistics as they are at the time."""
        statistics = partial(self.envs.call_one, 0, "statistics")
        seen = self.collector.saw_action_masks, self.progress.success_rate is not None
        return agent_of(self.agent_player.policy, self.settings, folder, self.progress.step, statistics, *seen)

    def summary(self) -> dict[str, Any]:
        return (
            {
                "steps": self.progress.step,
                "episodes": self.progress.episodes,
                "mean_return": self.progress.mean_return,
                "success_rate": self.progress.success_rate,
                "engine": self.ppo.engine.name,
                "device": str(self.policy.device),
                "weights_sha256": self.agent_player.policy.sha256(),
            }
            | ({"coordinates": self._axes.names, "y_down": self._axes.y_down} if self._axes else {})
            | (summary_of(self.team) if self.team else {})
            | ({"solved": self.trials.solved} if self.trials else {})
            | ({"stopped_because": self.stopped_because} if self.stopped_because else {})
        )

    def findings(self) -> dict[str, Any]:
        """What the account of an unsolved run needs, and its logs do not hold."""
        if not (team := self.team):
            return {}
        found = findings_of(team) | {"sampled_success": self._sampled_success()}
        if self.envs.can_replay:
            found["limit_setting"] = self.envs.call_one(0, "limit_setting", team.ledger.longest_episode)
        return found

    def state_dict(self) -> dict[str, Any]:
        saved = self._parts() | {"spaces": self.policy.spaces}
        verdict = self.team and self.team.judge.verdict
        state = {
            "cost": self.settings.env.cost,
            "last_step": self.progress.wanted_steps,
            "deterministic_success": verdict.success_rate if verdict and verdict.was_tried else None,
            "sampled_success": self._sampled_success(),
        }
        return state | {name: part.state_dict() for name, part in saved.items()}

    def _sampled_success(self) -> float:
        """In the last training episodes of the policy that the agent was taken from."""
        if not (self.team and (verdict := self.team.judge.verdict)):
            return self.progress.success_rate or 0.0
        return sampled_success(self.team, verdict.source)

    def _parts(self) -> dict[str, Any]:
        """In the order that they are restored in."""
        saved = {
            "progress": self.progress,
            "policy": self.agent_player.policy,
            "curious_policy": self.policy if self.team else None,
            "cells": self.aids.visits,
            "experience": self.experience,
            "team": self.team,
            "demonstrations": self.aids.demonstrations,
            "breakthroughs": self.aids.breakthroughs,
            "ppo": self.ppo,
            "curiosity": self.curiosity,
            "reward_normalizer": self.reward_scaler.normalizer,
            "guest": self._own_guest,
            "trials": self.trials,
            "horizon": self.horizon,
            "collector": self._overlap or self.collector,
        }
        return {name: part for name, part in saved.items() if hasattr(part, "state_dict")}

    def _take_cost(self, cost: Any) -> None:
        env = self.settings.env.model_copy(update={"cost": cost})
        self.settings = self.settings.model_copy(update={"env": env})

    def _say_what_was_chosen(self) -> None:
        for name, type_name in self.envs.spaces.left_out().items():
            if self.settings.env.obs_kinds.get(name) != "ignore":
                log.warning("The observation's '%s' (%s) cannot be encoded, and is left out.", name, type_name)
        if self.ppo.engine.why_torch and self.settings.engine == "auto":
            log.warning("Using the torch engine, because %s.", self.ppo.engine.why_torch)


@contextmanager
def training_envs(
    settings: Settings,
    env: EnvSettings,
    factory: EnvFactory | None,
    build_spare: EnvFactory | None = None,
    opener: EnvsOpener = open_envs,
) -> Iterator[Envs]:
    """Open, and within the run's limit of threads."""
    opening = opener(env, stream_seed(settings.seed, "episodes"), factory, build_spare)
    # The second limit is for any BLAS that the environment loaded.
    with limited_threads(settings.torch_threads), opening as envs, limited_threads(settings.torch_threads):
        keep_freed_memory()
        yield envs


@contextmanager
def open_learner(
    settings: Settings,
    factory: EnvFactory | None = None,
    additions: parts.Additions | None = None,
    opener: EnvsOpener = open_envs,
) -> Iterator[Learner]:
    require_room_for_models(None, settings)
    render_mode = "rgb_array" if settings.evaluation.gif else None
    build_spare = partial(make_env, settings.env, factory, render_mode) if settings.evaluation.every_steps else None
    with training_envs(settings, settings.env, factory, build_spare, opener) as envs:
        with garbage_kept():
            learner = Learner(settings if envs.can_replay else fitted_to_batch(settings, envs), envs, additions)
        yield learner
