"""Evaluation during training. It has an environment and random streams of its own, and so changes nothing."""

import gymnasium as gym

from icm.agents.agent import Agent
from icm.agents.evaluation import player_in
from icm.agents.playback import record_gif, require_rendering
from icm.config import Settings
from icm.curiosity.curiosity import Curiosity
from icm.envs.starts import check_starts
from icm.logs.events import EventLog
from icm.rollout.updates import Update
from icm.system.seeding import global_generators_kept


class Monitor:
    def __init__(self, agent: Agent, env: gym.Env, settings: Settings, curiosity: Curiosity | None) -> None:
        self._settings, self._curiosity = settings.evaluation, curiosity
        self._starts = settings.evaluation.starts or settings.env.starts
        with global_generators_kept():
            self.player = player_in(env, agent, seed=settings.seed)
            check_starts(env, self._starts)
            if settings.evaluation.gif:
                require_rendering(self.player, "rgb_array")

    def evaluate(self, update: Update, events: EventLog) -> None:
        """Adds the results to the update's metrics."""
        with global_generators_kept():
            result = self.player.evaluate(self._settings.episodes, self._starts)
            if self._settings.gif:
                events.add_gif(update.step, "eval/episode", record_gif(self.player, self._curiosity)[0])
        update.metrics.update({"eval/mean_return": result.mean_return, "eval/mean_length": result.mean_length})
        if result.success_rate is not None or update.success_rate is not None:
            update.metrics["eval/success_rate"] = result.success_rate or 0.0
