"""Convolutions for a grid of categories, so that what is learned about an object holds wherever it stands."""

import torch
from torch import Tensor, nn

from icm.envs.spaces.observations import Leaf
from icm.envs.spaces.trees import categories

SHORTEST_SIDE, LONGEST_SIDE, MOST_CATEGORIES = 5, 32, 256  # the last is for one square, over all its codes
EMBEDDING, FILTERS = 16, (16, 32)  # the kernels need the first two to be their LINE
FEATURE_SCALE, NORM_FLOOR = 0.5, 1e-5  # at a scale of 1, the tanh layers after them would saturate


def is_grid(leaf: Leaf) -> bool:
    """[height, width] or [height, width, codes of a square]."""
    if leaf.kind != "categories" or len(leaf.shape) not in (2, 3):
        return False
    fits = all(SHORTEST_SIDE <= side <= LONGEST_SIDE for side in leaf.shape[:2])
    return fits and int(_counts(leaf).sum()) <= MOST_CATEGORIES


def _counts(leaf: Leaf) -> Tensor:
    return torch.from_numpy(categories(leaf.space)[1]).view(leaf.shape[0] * leaf.shape[1], -1).amax(0)


class GridEncoder(nn.Module):
    first_positions: Tensor

    def __init__(self, leaf: Leaf, frames: int) -> None:
        super().__init__()
        self._columns, self._frames, self.sides = leaf.columns, frames, leaf.shape[:2]
        counts = _counts(leaf).repeat(frames)
        self.register_buffer("first_positions", counts.cumsum(0) - counts, persistent=False)
        self.embedding = nn.Linear(int(counts.sum()), EMBEDDING, bias=False)
        nn.init.normal_(self.embedding.weight, std=len(counts) ** -0.5)
        first, second = FILTERS
        self.layers = nn.Sequential(
            nn.Conv2d(EMBEDDING, first, 3), nn.ReLU(), nn.Conv2d(first, second, 3, stride=2), nn.ReLU(), nn.Flatten()
        )
        self.size = self.layers(torch.zeros(1, EMBEDDING, *self.sides)).shape[1]

    def by_square(self, codes: Tensor) -> Tensor:
        """[rows, height, width, codes of a square], from all of an observation's codes."""
        own = codes.unflatten(1, (self._frames, -1))[..., self._columns].unflatten(2, (*self.sides, -1))
        return own.permute(0, 2, 3, 1, 4).flatten(3)

    def forward(self, codes: Tensor) -> Tensor:
        hot = self.by_square(codes).long() + self.first_positions
        squares = hot.new_zeros(*hot.shape[:3], self.embedding.in_features, dtype=torch.float32).scatter_(3, hot, 1.0)
        features = self.layers(self.embedding(squares).permute(0, 3, 1, 2))
        return FEATURE_SCALE * nn.functional.layer_norm(features, (self.size,), eps=NORM_FLOOR)
