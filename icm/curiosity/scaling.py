"""From raw novelty to the bonus that is added to the reward. The storage then clips it."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor

from icm.config.exploration import CLASSIC_SCALE
from icm.config.schedule import value_at
from icm.config.settings import CuriositySettings
from icm.maths.normalize import RunningMoments, standardize
from icm.rollout.updates import RECENT_EPISODES


class BonusScaler:
    def __init__(self, settings: CuriositySettings, schedule: Sequence[float] = ()) -> None:
        self.settings, self._schedule = settings, schedule
        self.auto_scale, self.auto_decay = CLASSIC_SCALE, 1.0  # what `auto` comes to
        self.moments = RunningMoments(1)
        self._recent_successes = deque([False] * RECENT_EPISODES, maxlen=RECENT_EPISODES)

    @property
    def normalization(self) -> str:
        return "centred" if self.settings.normalize == "auto" else self.settings.normalize

    @property
    def clip(self) -> float:
        return self.settings.clip

    def note_episodes(self, successes: Iterable[bool]) -> None:
        self._recent_successes.extend(successes)

    def scale_at(self, progress: float) -> float:
        """scale * max(0, 1 - progress / decay) * (1 - recent successes). A normalised bonus never fades by itself."""
        own = self.settings
        scale = self.auto_scale if own.scale == "auto" else own.scale
        decay = self.auto_decay if own.decay == "auto" else own.decay
        scale *= max(0.0, 1 - progress / decay) if decay else 1.0
        if self._schedule:
            scale = value_at(self._schedule, progress)
        return scale * (1 - sum(self._recent_successes) / RECENT_EPISODES) if own.yields is True else scale

    def __call__(self, novelty: Tensor, progress: float) -> Tensor:
        """`novelty` is one whole rollout, [rows, 1], and `progress` the share of the run that is done."""
        if self.normalization == "centred":  # a bonus that is always positive pays for not finishing
            novelty = standardize(novelty)
        elif self.normalization == "scaled":
            self.moments.update(novelty)
            novelty = novelty / self.moments.std.float()
        return novelty * self.scale_at(progress)

    def state_dict(self) -> dict[str, Any]:
        return {"moments": self.moments.state_dict(), "recent_successes": list(self._recent_successes)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.moments.load_state_dict(state["moments"])
        self.note_episodes(state["recent_successes"])
