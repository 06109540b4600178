"""A novelty of 1 everywhere, which leaves the episodic part alone."""

from torch import Tensor

from icm.config import Settings
from icm.curiosity.lifelong.bonus import Bonus, Transitions
from icm.envs.spaces.spaces import Spaces


class Constant(Bonus):
    def __init__(self, spaces: Spaces, settings: Settings) -> None:
        super().__init__()

    def score(self, transitions: Transitions) -> tuple[Tensor, dict[str, Tensor]]:
        return transitions.action.new_ones(len(transitions.action)), {}
