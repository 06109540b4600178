"""A novelty of 1 everywhere, which leaves the episodic part alone."""

from torch import Tensor

from icm.curiosity.inputs import Blueprint
from icm.curiosity.lifelong.bonus import Bonus
from icm.curiosity.transitions import Transitions


class Constant(Bonus):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()

    def score(self, transitions: Transitions) -> tuple[Tensor, dict[str, Tensor]]:
        return transitions.action.new_ones(len(transitions.action)), {}
