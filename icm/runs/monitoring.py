"""Evaluation during training. It has an environment and random streams of its own, and so changes nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from icm.agents.evaluation import Player, player_in
from icm.agents.playback import record_gif, require_rendering
from icm.config import Settings
from icm.envs.making import EnvFactory, make_env
from icm.envs.starts import check_starts
from icm.rollout.updates import Update
from icm.runs.assembly import open_trainer
from icm.runs.events import EventLog
from icm.runs.recorder import is_due
from icm.system.seeding import global_generators_kept
from icm.training import Trainer


class Monitor:
    def __init__(self, trainer: Trainer, player: Player | None) -> None:
        self.trainer, self.player = trainer, player
        if player:
            self._starts = player.settings.evaluation.starts or player.settings.env.starts
            with global_generators_kept():
                check_starts(player.env, self._starts)
                if player.settings.evaluation.gif:
                    require_rendering(player, "rgb_array")

    def evaluate_if_due(self, update: Update, events: EventLog) -> None:
        """Adds the results to the update's metrics."""
        settings = self.trainer.settings
        if not (self.player and is_due(settings.steps_between_evaluations or 1, update.step, settings)):
            return
        with global_generators_kept():
            result = self.player.evaluate(settings.evaluation.episodes, self._starts)
            if settings.evaluation.gif:
                events.add_gif(update.step, "eval/episode", record_gif(self.player, self.trainer.curiosity)[0])
        update.metrics.update({"eval/mean_return": result.mean_return, "eval/mean_length": result.mean_length})
        if result.success_rate is not None:
            update.metrics["eval/success_rate"] = result.success_rate


@contextmanager
def open_monitor(settings: Settings, factory: EnvFactory | None) -> Iterator[Monitor]:
    """A trainer, and an environment to evaluate it in if that is asked for."""
    render_mode = "rgb_array" if settings.evaluation.gif else None
    build_spare = partial(make_env, settings.env, factory, render_mode) if settings.evaluation.every_steps else None
    with open_trainer(settings, factory, build_spare) as trainer:
        envs, player = trainer.collector.envs, None
        if envs.spare:
            with global_generators_kept():
                statistics = partial(envs.call_one, 0, "statistics")
                player = player_in(envs.spare, trainer.policy, settings, statistics, seed=settings.seed)
        yield Monitor(trainer, player)
