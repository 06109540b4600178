"""Random network distillation (Burda et al., 2019): the error in imitating a fixed, random network.

It asks only how unfamiliar the next observation is, so a random transition to familiar places does not fool it.
"""

import math
from typing import Any, cast

import torch
from torch import Tensor, nn

from icm.curiosity.features import FeatureNet
from icm.curiosity.inputs import Blueprint
from icm.curiosity.lifelong.bonus import Bonus
from icm.curiosity.transitions import Transitions
from icm.errors import InputError
from icm.maths.normalize import RunningMoments
from icm.nets.images import Brightness

WHITE_LIMIT = 5.0


class Whitening(nn.Module):
    """Each value of one part of the observation over its own running mean and standard deviation, clipped."""

    mean: Tensor
    std: Tensor

    def __init__(self, shape: tuple[int, ...], brightness: Brightness | None) -> None:
        super().__init__()
        self.moments, self.brightness = RunningMoments(math.prod(shape)), brightness
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("std", torch.ones(shape))

    def update(self, rows: Tensor) -> None:
        self.moments.update(rows.flatten(1).cpu())
        self.mean.copy_(self.moments.mean.view_as(self.mean))
        self.std.copy_(self.moments.std.view_as(self.std))

    def forward(self, rows: Tensor) -> Tensor:
        white = ((rows - self.mean) / self.std).clamp_(-WHITE_LIMIT, WHITE_LIMIT)
        # The encoder takes a picture in its space's units, and undoes this.
        return white * self.brightness.span + self.brightness.low if self.brightness else white

    def get_extra_state(self) -> dict[str, Any]:
        return self.moments.state_dict()

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.moments.load_state_dict(state)


class RND(Bonus):
    squared = whitens = True

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.target = FeatureNet(blueprint).requires_grad_(False)
        self.predictor = FeatureNet(blueprint)
        if not list(self.predictor.parameters()):
            raise InputError("curiosity.kind=rnd has no network to imitate here. Set curiosity.feature_size.")
        layout = blueprint.spaces.observations
        brightness = {leaf.part: Brightness(leaf) for leaf in layout.images}
        # A fixed network cannot adapt to its inputs' scale, and hardly notices what varies little.
        self._parts = [part for part in layout.parts if part != "codes"]
        self.whitening = nn.ModuleList(Whitening(layout.parts[part][0], brightness.get(part)) for part in self._parts)

    def take_statistics(self, transitions: Transitions) -> None:
        for part, whitening in zip(self._parts, cast("list[Whitening]", self.whitening), strict=True):
            whitening.update(transitions.next_obs[part])

    def errors(self, transitions: Transitions) -> Tensor:
        """|predictor(s') - target(s')|^2 / 2, for each row."""
        obs = transitions.next_obs
        obs = obs | {part: whiten(obs[part]) for part, whiten in zip(self._parts, self.whitening, strict=True)}
        return 0.5 * (self.predictor(obs) - self.target.eval()(obs)).square().sum(1)

    def score(self, transitions: Transitions) -> tuple[Tensor, dict[str, Tensor]]:
        errors = self.errors(transitions)
        return errors, {"prediction_loss": errors.mean()}

    def loss(self, transitions: Transitions) -> Tensor:
        return self.errors(transitions).mean()
