"""Dense layers whose input may end in a one-hot block, given by the positions of its ones."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.compiler import is_exporting

from icm.nets.one_hot import MAX_POSITIONS, SumOfRows
from icm.system.nested import sent

RMS_FLOOR = 1e-6  # added to a mean square before dividing by its root
LEAK = 2**-7  # it lets the kernels get a unit's input back from its output


class Width(NamedTuple):
    dense: int
    one_hot: int = 0
    absent: tuple[int, ...] = ()  # positions in the one-hot block that stand for no input at all
    unread: tuple[int, ...] = ()  # dense inputs that are ignored

    @property
    def total(self) -> int:
        return self.dense + self.one_hot

    @property
    def idle_rows(self) -> list[int]:
        """Of the weight. They stay 0."""
        return [*self.unread, *(self.dense + position for position in self.absent)]

    def widened(self, more: int) -> "Width":
        return self._replace(dense=self.dense + more)


class Features(NamedTuple):
    dense: Tensor  # [rows, width.dense]
    hot: Tensor | None = None  # [rows, ones]: positions within the one-hot block

    @staticmethod
    def stacked(batches: Sequence["Features"]) -> "Features":
        hot = [batch.hot for batch in batches if batch.hot is not None]
        return Features(torch.cat([batch.dense for batch in batches]), torch.cat(hot) if hot else None)

    def joined(self, more: Tensor) -> "Features":
        return Features(torch.cat([self.dense, more], dim=1), self.hot)

    def expanded(self, width: Width) -> Tensor:
        if self.hot is None:
            return self.dense
        one_hot = self.dense.new_zeros(self.dense.shape[0], width.one_hot).scatter_(1, self.hot, 1.0)
        return torch.cat([self.dense, one_hot], dim=1) if width.dense else one_hot


@contextmanager
def seeded_torch(seed: int) -> Iterator[None]:
    """Make torch's global generator follow `seed` for a while. Modules initialise and drop out from it."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def normed_relu(values: Tensor) -> Tensor:
    """LayerNorm, and then a leaky ReLU. Bounded features keep bootstrapped values from running away."""
    return nn.functional.leaky_relu(nn.functional.layer_norm(values, values.shape[1:], eps=RMS_FLOOR), LEAK)


class Dense(nn.Module):
    """The weight is [inputs, outputs], so that a one-hot input selects a row that lies together in memory."""

    def __init__(self, width: Width, outputs: int, gain: float) -> None:
        super().__init__()
        self.width = width
        self.weight = nn.Parameter(nn.init.orthogonal_(torch.empty(width.total, outputs), gain))
        self.bias = nn.Parameter(torch.zeros(outputs))
        if width.idle_rows:  # the other categories start larger, since far fewer are on at once
            absent = torch.tensor(width.idle_rows)
            self.weight.data[width.dense :] *= 2
            self.weight.data[absent] = 0
            on_device = cache(lambda device: sent(absent, device))
            self.weight.register_hook(lambda gradient: gradient.index_fill(0, on_device(gradient.device), 0))

    def forward(self, dense: Tensor, hot: Tensor | None = None) -> Tensor:
        if hot is not None and self.width.one_hot > 32 * hot.shape[1]:  # too sparse to be worth writing out
            selected = self._sum_of_rows(hot + self.width.dense)
        elif hot is not None and hot.is_cpu and 256 < self.width.one_hot <= MAX_POSITIONS and not is_exporting():
            selected = SumOfRows.apply(self.weight[self.width.dense :], hot)  # which ONNX would make a loop of
        else:
            return torch.addmm(self.bias, Features(dense, hot).expanded(self.width), self.weight)
        selected = selected + self.bias
        return selected + dense @ self.weight[: self.width.dense] if self.width.dense else selected

    def _sum_of_rows(self, rows: Tensor) -> Tensor:
        if rows.shape[1] > 8 and not is_exporting():  # a bag never holds all of the rows at once
            return nn.functional.embedding_bag(rows, self.weight, mode="sum")
        return nn.functional.embedding(rows, self.weight).sum(1)


class MLP(nn.ModuleList):
    def __init__(
        self,
        width: Width,
        hidden: Sequence[int],
        outputs: int,
        activation: Callable[[Tensor], Tensor],
        output_gain: float = 1.0,
    ) -> None:
        widths = [width, *map(Width, [*hidden, outputs])]
        gains = [math.sqrt(2)] * len(hidden) + [output_gain]
        super().__init__(
            Dense(inputs, following.dense, gain)
            for (inputs, following), gain in zip(pairwise(widths), gains, strict=True)
        )
        self.activation = activation

    def forward(self, dense: Tensor, hot: Tensor | None = None) -> Tensor:
        first, *rest = self
        values = first.forward(dense, hot)  # not __call__, whose hook handling outweighs so small a layer
        for layer in rest:
            values = layer.forward(self.activation(values))
        return values
