"""Features that say where the agent is, rather than what it is looking at.

They are trained to pick out, among many observations, the one that came a little before or after (InfoNCE; van den
Oord et al., 2018). With only a few numbers to do it by, they keep what changes slowly. The ICM's features keep what
each action changes, and so in a first-person maze an ellipse over them pays for spinning on the spot.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from icm.curiosity.features import FeatureNet
from icm.curiosity.inputs import Blueprint, Inputs
from icm.curiosity.transitions import Transitions
from icm.nets.adam import FlatAdam
from icm.system.nested import take_rows

TEMPERATURE = 0.2
RIDGE = 10.0  # of the ellipse: a place counts as familiar after about this many steps there
PAIRS = 128  # in a minibatch, each with the others as its wrong answers
ROWS_PER_PAIR = 4  # neighbouring steps are much alike, so a rollout gives this many times fewer pairs


class PlaceNet(FeatureNet):
    def forward(self, obs: dict[str, Tensor]) -> Tensor:
        return nn.functional.normalize(super().forward(obs), dim=1)


def nearby_rows(successors: np.ndarray, num_envs: int, span: int, count: int) -> tuple[Tensor, Tensor]:
    """Random rows, and for each another row up to `span` steps before or after it in the same episode.

    None at all, if no episode has two steps.
    """
    is_last = torch.from_numpy(successors < 0).view(-1, num_envs)
    steps = torch.arange(len(is_last))[:, None].expand_as(is_last)
    before = (steps - torch.where(is_last.roll(1, 0), steps, 0).cummax(0).values).clamp(max=span).flatten()
    after = (torch.where(is_last, steps, len(steps)).flip(0).cummin(0).values.flip(0) - steps).clamp(max=span).flatten()
    eligible = (before + after).nonzero()[:, 0]
    rows = eligible[torch.randint(len(eligible), (count,))] if len(eligible) else eligible
    offsets = torch.randint(2**62, rows.shape) % (before + after)[rows] - before[rows]
    return rows, rows + (offsets + (offsets >= 0)) * num_envs


class Places:
    def __init__(self, blueprint: Blueprint) -> None:
        self.settings, self.num_envs = blueprint.settings, blueprint.num_envs
        self.features = PlaceNet(blueprint, size=self.settings.place_size).to(blueprint.device).eval()
        self.optimizer = FlatAdam(self.features)

    def loss(self, pairs: Transitions) -> Tensor:
        """Cross-entropy of picking each row's own partner, by the cosine of their features."""
        here, nearby = self.features.of_pairs(pairs)
        return -(here @ nearby.T / TEMPERATURE).log_softmax(1).diagonal().mean()

    def learn(self, rollout: Transitions, inputs: Inputs) -> None:
        assert rollout.successors is not None
        batches = -(-len(rollout.action) // (ROWS_PER_PAIR * PAIRS))
        for _ in range(self.settings.epochs * batches):
            rows, partners = nearby_rows(rollout.successors, self.num_envs, self.settings.place_span, PAIRS)
            if not len(rows):
                return
            here, action = take_rows((rollout.obs, rollout.action), rows)
            pairs = Transitions(here, take_rows(rollout.obs, partners), action)
            self.optimizer.minimize(self.loss(inputs(pairs)), self.settings.lr)

    def state_dict(self) -> dict[str, Any]:
        return {"features": self.features.state_dict(), "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.features.load_state_dict(state["features"])
        self.optimizer.load_state_dict(state["optimizer"])
