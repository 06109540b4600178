"""Exploration by disagreement (Pathak et al., 2019): the ICM with an ensemble of forward models.

Where the outcome is noise, every model learns its mean. Their error stays, but their disagreement goes.
"""

import torch
from torch import Tensor, nn

from icm.curiosity.inputs import Blueprint
from icm.curiosity.lifelong.icm import ICM


class Disagreement(ICM):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.other_models = nn.ModuleList(self.new_forward_model() for _ in range(blueprint.settings.ensemble_size - 1))

    def predict(self, inputs: Tensor) -> Tensor:
        """[models, rows, features]."""
        return torch.stack([model(inputs) for model in (self.forward_model, *self.other_models)])

    def forward_errors(self, before: Tensor, after: Tensor, action: Tensor) -> Tensor:
        return super().forward_errors(before, after, action).mean(0)

    def surprise(self, before: Tensor, action: Tensor, errors: Tensor) -> Tensor:
        """The variance across models, summed over features."""
        predicted = self.predict(torch.cat([before, self.coder.encode(action)], dim=1))
        return (predicted - predicted.mean(0)).square().mean(0).sum(1)
