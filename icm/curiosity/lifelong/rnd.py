"""Random network distillation (Burda et al., 2019): the error in imitating a fixed, random network.

It asks only how unfamiliar the next observation is, so a random transition to familiar places does not fool it.
"""

from torch import Tensor

from icm.curiosity.features import FeatureNet
from icm.curiosity.inputs import Blueprint
from icm.curiosity.lifelong.bonus import Bonus
from icm.curiosity.transitions import Transitions
from icm.errors import InputError


class RND(Bonus):
    squared = True

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.target = FeatureNet(blueprint).requires_grad_(False)
        self.predictor = FeatureNet(blueprint)
        if not list(self.predictor.parameters()):
            raise InputError("curiosity.kind=rnd has no network to imitate here. Set curiosity.feature_size.")

    def errors(self, transitions: Transitions) -> Tensor:
        """|predictor(s') - target(s')|^2 / 2, for each row."""
        return 0.5 * (self.predictor(transitions.next_obs) - self.target.eval()(transitions.next_obs)).square().sum(1)

    def score(self, transitions: Transitions) -> tuple[Tensor, dict[str, Tensor]]:
        errors = self.errors(transitions)
        return errors, {"prediction_loss": errors.mean()}

    def loss(self, transitions: Transitions) -> Tensor:
        return self.errors(transitions).mean()
