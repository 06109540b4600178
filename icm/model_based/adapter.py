"""The rounds of `adapt`: a few real episodes, a correction of the model, then the ordinary trainer inside it."""

import dataclasses
import time
from statistics import fmean
from typing import Any

import gymnasium as gym
import numpy as np

from icm.agents.evaluation import Outcome
from icm.config import Settings
from icm.envs.coordinates import Coordinates
from icm.envs.starts import draw_start
from icm.envs.stepping.copies import Envs
from icm.errors import EnvError
from icm.model_based.corrections import Corrections
from icm.model_based.learned import LearnedModel
from icm.model_based.real import RealEnv, RealEpisode
from icm.model_based.simulated import SimulatedModel
from icm.rollout.updates import Episode, Update, episode_figures
from icm.runs.learner import Learner
from icm.runs.monitoring import Monitor
from icm.saving.folder import MODEL_ERRORS
from icm.system.seeding import stream_seed

ERROR_COLUMNS = ("step", "real_step", "x", "y", "error", "corrected_error")
_OF_EPISODES = ("episode/", "ending/", "end_reason/", "info/")


class Adapter(Learner):
    """Its steps are the model's, and its episodes are the real ones. `wrapped` is `real`, under `env.wrappers`."""

    def __init__(
        self,
        settings: Settings,
        envs: Envs,
        model: SimulatedModel | LearnedModel,
        corrections: Corrections,
        real: RealEnv,
        wrapped: gym.Env,
        axes: Coordinates,
    ) -> None:
        super().__init__(settings, envs)
        self.corrections, self._model, self._real, self._error_axes = corrections, model, real, axes
        self.monitor = Monitor(self.agent(), wrapped, settings, self.curiosity)
        seed = stream_seed(settings.seed, "real episodes")
        self._explorer = dataclasses.replace(self.monitor.player, seed=seed, stochastic=True)
        self.real_episodes = 0
        self.mean_return: float | None = None  # of the last round's real episodes
        self.table_columns[MODEL_ERRORS] = ERROR_COLUMNS
        self._errors: list[tuple] = []

    def update(self) -> Update:
        self._errors, episodes, figures = [], list[Episode](), dict[str, float]()
        self.precious = self.progress.updates % self.settings.updates_per_round == 0 and self._steps_left() > 0
        if self.precious:
            began = time.perf_counter()
            episodes, recorded = self._play_real_episodes()
            figures = episode_figures(episodes) | self._correct_model(recorded)
            # No episode spans two versions of the model, so a checkpoint's open one can be replayed.
            self.collector.start()
            figures["time/adapt_seconds"] = time.perf_counter() - began
        try:
            update = super().update()
        except EnvError as error:
            raise error.at("In the model") from error.__cause__
        self.table_rows[MODEL_ERRORS] = self._errors
        figures |= {"adapt/real_steps": self.real_steps, "adapt/model_steps": update.step}
        in_model = {
            f"model_{tag}" if tag.startswith(_OF_EPISODES) else tag: value for tag, value in update.metrics.items()
        }
        details: list[dict[str, float | str]] = [{} for _ in episodes]
        return Update(update.step, update.total_steps, in_model | figures, episodes, self.mean_return, details)

    @property
    def real_steps(self) -> int:
        """Those that were learned from. Evaluation's are counted apart."""
        return len(self.corrections.experience)

    def summary(self) -> dict[str, Any]:
        return super().summary() | {
            "episodes": self.real_episodes,
            "mean_return": self.mean_return,
            "model_steps": self.progress.step,
            "real_steps": self.real_steps,
            "evaluation_steps": self._real.steps - self.real_steps,
            "error_coordinates": self._error_axes.names,
            "error_y_down": self._error_axes.y_down,
        }

    def state_dict(self) -> dict[str, Any]:
        counts = {"episodes": self.real_episodes, "mean_return": self.mean_return, "all_steps": self._real.steps}
        return super().state_dict() | {"adapt": counts | self.corrections.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        own = state["adapt"]
        self.real_episodes, self.mean_return, self._real.steps = own["episodes"], own["mean_return"], own["all_steps"]
        self.corrections.load_state_dict(own)
        super().restore(state)  # which replays the open episodes, in the corrected model

    def _steps_left(self, unstored: int = 0) -> int:
        limit = self.settings.adapt.max_real_steps
        return self._explorer.max_steps if limit is None else limit - self.real_steps - unstored

    def _play_real_episodes(self) -> tuple[list[Episode], list[RealEpisode]]:
        """The rows of episodes.csv, which leave out an episode that the budget cut short, and all the steps."""
        finished: list[Outcome] = []
        recorded: list[RealEpisode] = []
        for _ in range(self.settings.adapt.episodes):
            if (left := self._steps_left(sum(len(episode.actions) for episode in recorded))) <= 0:
                break
            player = dataclasses.replace(self._explorer, max_steps=min(left, self._explorer.max_steps))
            start = draw_start(self.settings.env.starts, player.seed_of(self.real_episodes))
            with self._real.recording() as episode:
                outcome = player.play(self.real_episodes, start=start, name="real episode")
            recorded.append(episode)
            if not outcome.capped or left >= self._explorer.max_steps:
                finished.append(outcome)
                self.real_episodes += 1
        if finished:
            self.mean_return = fmean(outcome.episode_return for outcome in finished)
        step = self.progress.step + self.settings.steps_per_update
        return [Episode(step, 0, one.episode_return, 0.0, one.length, one.success) for one in finished], recorded

    def _correct_model(self, episodes: list[RealEpisode]) -> dict[str, float]:
        """Errors are measured before the steps are learned from, so they show how the model does on new ones."""
        layout, corrections = self._model.layout, self.corrections
        inputs = np.stack([row for one in episodes for row in map(layout.input_of, one.states, one.actions)])
        gaps = layout.wrapped(np.concatenate([np.stack(one.outcomes) - self._model.replay(one) for one in episodes]))
        left = corrections.errors(inputs, gaps)
        errors = left if self.settings.adapt.learned else np.linalg.norm(gaps, axis=1)
        step, places = (
            self.progress.step + self.settings.steps_per_update,
            [place for one in episodes for place in one.places],
        )
        self._errors = [
            (step, self.real_steps + row + 1, *map(float, place), float(errors[row]), float(left[row]))
            for row, place in enumerate(places)
        ]
        corrections.learn(inputs, gaps)
        return {
            "adapt/model_error": float(errors.mean()),
            "adapt/corrected_error": float(left.mean()),
            "adapt/wrong_fraction": float((left > self.settings.adapt.threshold).mean()),
        } | ({} if corrections.penalty is None else {"adapt/penalised_places": len(corrections.penalty)})
