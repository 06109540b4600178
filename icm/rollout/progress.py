"""How far a run has come, and the figures of the update that is under way."""

import math
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from statistics import fmean
from typing import Any

from torch import Tensor

from icm.envs.stepping.routes import Ending
from icm.errors import RunError
from icm.rollout.breakdown import Breakdown
from icm.rollout.updates import RECENT_EPISODES, Episode, Update, episode_figures


class Progress:
    def __init__(self, total_steps: int, rows: int, step: int) -> None:
        """`rows` is a rollout's size, and `step` counts what opening the environments took."""
        self.step, self.updates, self.episodes = step, 0, 0
        self.step_before = step  # the last update
        self._rows = rows
        self.end_at(total_steps)
        self._returns: deque[float] = deque(maxlen=RECENT_EPISODES)
        self._successes: deque[bool | None] = deque(maxlen=RECENT_EPISODES)
        self._breakdown = Breakdown()
        self._figures: dict[str, float] = {}
        self._began: float | None = None

    def end_at(self, step: int) -> None:
        self.wanted_steps, self.total_steps = step, -(-step // self._rows) * self._rows

    @property
    def share(self) -> float:
        return self.step / self.total_steps

    @property
    def finished(self) -> bool:
        return self.updates > 0 and self.step >= self.wanted_steps

    @property
    def mean_return(self) -> float | None:
        return fmean(self._returns) if self._returns else None

    @property
    def success_rate(self) -> float | None:
        defined = any(success is not None for success in self._successes)
        return fmean(map(bool, self._successes)) if defined else None

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        began = time.perf_counter()
        self._began = self._began or began
        yield
        tag = f"time/{phase}_seconds"
        self._figures[tag] = self._figures.get(tag, 0.0) + time.perf_counter() - began

    def report(self, figures: dict[str, float]) -> None:
        for name, value in figures.items():
            if not math.isfinite(value):
                raise self._diverged(f"{name} is {value}", name.partition("/")[0])
        self._figures |= figures

    def require_finite(self, section: str, weights: Iterable[Tensor]) -> None:
        if not all(part.isfinite().all() for part in weights):
            raise self._diverged(f"the {section} update left weights that are NaN or infinite", section)

    def conclude(self, steps: int, finished: list[tuple[Episode, Ending]]) -> Update:
        episodes = [episode for episode, _ in finished]
        endings = [ending for _, ending in finished]
        self.step_before, self.step = self.step, self.step + steps
        self.updates += 1
        self.episodes += len(episodes)
        if self.success_rate is not None or any(episode.success is not None for episode in episodes):
            # A flag may be reported only when it is true.
            episodes = [episode._replace(success=bool(episode.success)) for episode in episodes]
        self._returns.extend(episode.episode_return for episode in episodes)
        self._successes.extend(episode.success for episode in episodes)
        now = time.perf_counter()
        self._figures["time/steps_per_second"] = steps / (now - (self._began or 0.0))
        metrics = episode_figures(episodes) | self._breakdown.figures(endings) | self._figures
        self._began, self._figures = now, {}
        details = [ending.details for ending in endings]
        total_steps = self.step if self.finished else self.total_steps
        return Update(self.step, total_steps, metrics, episodes, self.mean_return, details, self.success_rate)

    def state_dict(self) -> dict[str, Any]:
        counts = {
            "step": self.step,
            "step_before": self.step_before,
            "updates": self.updates,
            "episodes": self.episodes,
        }
        recent = {"returns": list(self._returns), "successes": list(self._successes)}
        return counts | recent | {"breakdown": self._breakdown.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, self.updates, self.episodes = state["step"], state["updates"], state["episodes"]
        self.step_before = state.get("step_before", self.step)
        self._returns.extend(state["returns"])
        self._successes.extend(state["successes"])
        self._breakdown.load_state_dict(state["breakdown"])

    def _diverged(self, culprit: str, section: str) -> RunError:
        rate = "curiosity.lr" if section == "curiosity" else "ppo.lr"
        return RunError(
            f"At step {self.step + self._rows}: {culprit}. Training diverged: lower {rate}, "
            "or keep env.normalize_obs and env.normalize_reward on."
        )
