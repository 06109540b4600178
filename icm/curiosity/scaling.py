"""From raw novelty to the bonus that is added to the reward. The storage then clips it."""

from typing import Any

from torch import Tensor

from icm.config.settings import CuriositySettings
from icm.normalize import RunningMoments, standardize


class BonusScaler:
    def __init__(self, settings: CuriositySettings) -> None:
        self.settings = settings
        self.moments = RunningMoments(1)

    def scale_at(self, progress: float) -> float:
        """scale * max(0, 1 - progress / decay). A normalised bonus never fades by itself."""
        decay = self.settings.decay
        return self.settings.scale * (max(0.0, 1 - progress / decay) if decay else 1.0)

    def __call__(self, novelty: Tensor, progress: float) -> Tensor:
        """`novelty` is one whole rollout, [rows, 1], and `progress` the share of the run that is done."""
        if self.settings.normalize == "centred":  # a bonus that is always positive pays for not finishing
            novelty = standardize(novelty)
        elif self.settings.normalize == "scaled":
            self.moments.update(novelty)
            novelty = novelty / self.moments.std.float()
        return novelty * self.scale_at(progress)

    def state_dict(self) -> dict[str, Any]:
        return self.moments.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.moments.load_state_dict(state)
