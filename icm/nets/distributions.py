"""The distribution over action rows: independent categorical choices, then Gaussian or Beta values."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from icm.config.constants import CONSTANTS
from icm.envs.spaces.actions import ActionLayout
from icm.errors import InputError
from icm.nets.continuous import Beta, Gaussian

RULED_OUT = -1e9  # a logit of probability 0; finite, so that p * log p stays 0 rather than NaN
SAME_SIZE = 32  # decisions, for which a follower's noise keeps its size


def draw_noise(layout: ActionLayout, shape: tuple[int, ...], rng: np.random.Generator) -> Tensor:
    """All the randomness that sampling needs: a uniform per choice, and a normal per continuous value."""
    uniform = rng.random((*shape, len(layout.choices)), np.float32) * np.float32(1 - 1e-6)
    normal = rng.standard_normal((*shape, layout.num_continuous), np.float32)
    return torch.from_numpy(np.concatenate([uniform, normal], axis=-1))


def noise_rows(layout: ActionLayout, copies: int, correlation: float, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """A follower's, for one decision after another. It is drawn in blocks, since a draw costs as much as acting.

    The normal values are correlated in time, or their pushes on a body would cancel out. Their size changes
    now and then: large ones find what is new, and small ones are precise.
    """
    normal = np.zeros((copies, layout.num_continuous), np.float32)
    kept = 0.0
    while True:
        rows = draw_noise(layout, (64, copies), rng).numpy()
        if layout.num_continuous:
            sizes = rng.uniform(CONSTANTS.least_noise_share, 1, (64 // SAME_SIZE, copies, 1)).repeat(SAME_SIZE, axis=0)
            for fresh, size in zip(rows[..., len(layout.choices) :], sizes, strict=True):
                normal, kept = kept * normal + math.sqrt(1 - kept**2) * fresh, correlation
                fresh[:] = size * normal
        yield from rows


class ActionCoder(nn.Module):
    """Reads a network's outputs (all logits, then all means), and turns actions into a network's inputs."""

    positions: Tensor
    padding: Tensor
    limits: Tensor

    def __init__(self, layout: ActionLayout) -> None:
        super().__init__()
        self.num_segments, self.num_choices = len(layout.choices), layout.num_choices
        self.num_continuous = layout.num_continuous
        self.size = layout.num_choices + layout.num_continuous
        self._ragged = len(set(layout.choices)) > 1
        counts = torch.tensor(layout.choices, dtype=torch.int64)[:, None]
        offsets = torch.arange(max(layout.choices, default=1))
        positions = counts.cumsum(0) - counts + offsets.minimum(counts - 1)
        self.register_buffer("positions", positions, persistent=False)
        self.register_buffer("padding", offsets >= counts, persistent=False)
        self.register_buffer("limits", torch.tensor(layout.continuous_limits), persistent=False)

    def log_probabilities(self, outputs: Tensor, allowed: Tensor | None = None) -> Tensor:
        """[rows, segments, choices], with shorter segments padded by impossible choices."""
        logits = outputs[:, : self.num_choices] if self.num_continuous else outputs
        if allowed is not None:
            logits = torch.where(allowed, logits, RULED_OUT)
        if self._ragged:
            return logits[:, self.positions].masked_fill(self.padding, RULED_OUT).log_softmax(2)
        return logits.unflatten(1, (self.num_segments, -1)).log_softmax(2)

    def means(self, outputs: Tensor) -> Tensor:
        return outputs[:, self.num_choices :]

    def choices(self, actions: Tensor) -> Tensor:
        return actions[:, : self.num_segments].long()

    def as_felt(self, actions: Tensor) -> Tensor:
        """The continuous values within their bounds, as the environment received them."""
        return actions[:, self.num_segments :].clamp(self.limits[0], self.limits[1])

    def encode(self, actions: Tensor) -> Tensor:
        """[rows, size]: one-hot choices, then the continuous values."""
        blank = actions.new_zeros(actions.shape[0], self.num_choices)
        if self.num_segments:
            blank = blank.scatter(1, self.choices(actions) + self.positions[:, 0], 1.0)
        return torch.cat([blank, self.as_felt(actions)], dim=1) if self.num_continuous else blank


class Parameters(NamedTuple):
    """Of the distribution in each row. A part that the action lacks is None."""

    log_probabilities: Tensor | None  # [rows, segments, choices]
    continuous: tuple[Tensor, Tensor] | None

    def kl(self, other: "Parameters") -> Tensor:
        """KL(self, other) for each column of the action, [rows, columns]."""
        blocks = []
        if self.log_probabilities is not None and other.log_probabilities is not None:
            blocks.append((self.log_probabilities.exp() * (self.log_probabilities - other.log_probabilities)).sum(2))
        if isinstance(self.continuous, Gaussian | Beta) and other.continuous is not None:
            blocks.append(self.continuous.kl(other.continuous))
        return torch.cat(blocks, dim=1)


class ActionDistribution(nn.Module):
    """`allowed` is the action mask, or None for none. The Gaussian's spread does not depend on the state.

    The actor's outputs are all logits, and then all means, or all of a Beta's first and second parameters.
    """

    def __init__(self, layout: ActionLayout, log_std: float, form: str = "gaussian") -> None:
        super().__init__()
        self.coder, self.is_beta = ActionCoder(layout), form == "beta"
        if self.is_beta and not np.isfinite(layout.continuous_limits).all():
            raise InputError(f"policy.distribution=beta needs bounded actions, not {layout.space}. Use gaussian.")
        self.log_std = nn.Parameter(torch.full((0 if self.is_beta else layout.num_continuous,), log_std))
        self.num_outputs = self.coder.size + layout.num_continuous * self.is_beta
        self.recorded_size = self.coder.size + layout.num_continuous

    def continuous(self, outputs: Tensor) -> Gaussian | Beta:
        rest = outputs[:, self.coder.num_choices :]
        return Beta.of_outputs(rest) if self.is_beta else Gaussian(rest, self.log_std)

    def record(self, outputs: Tensor) -> Tensor:
        """[rows, recorded_size]: all that fixes the distribution, whatever becomes of the weights."""
        return torch.cat([outputs, self.log_std.expand(len(outputs), -1)], dim=1)

    def read(self, recorded: Tensor, allowed: Tensor | None) -> Parameters:
        coder, outputs = self.coder, recorded[:, : self.num_outputs]
        continuous = self.continuous(outputs) if coder.num_continuous else None
        if isinstance(continuous, Gaussian):
            continuous = Gaussian(continuous.mean, recorded[:, self.num_outputs :])
        return Parameters(coder.log_probabilities(outputs, allowed) if coder.num_segments else None, continuous)

    def choose(self, outputs: Tensor, allowed: Tensor | None, noise: Tensor | None) -> Tensor:
        """The action that `noise` selects, or the deterministic one without it."""
        coder, blocks = self.coder, []
        if coder.num_segments:
            log_probabilities = coder.log_probabilities(outputs, allowed)
            if noise is None:
                blocks.append(log_probabilities.argmax(2).float())
            else:
                cumulative = log_probabilities.exp().cumsum(2)
                drawn = noise[:, : coder.num_segments, None] * cumulative[..., -1:]
                blocks.append((cumulative <= drawn).sum(2, dtype=torch.float32))
        if coder.num_continuous:
            blocks.append(self.continuous(outputs).choose(None if noise is None else noise[:, coder.num_segments :]))
        return blocks[0] if len(blocks) == 1 else torch.cat(blocks, dim=1)

    def log_prob_and_entropy(self, outputs: Tensor, allowed: Tensor | None, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The log probability of each action, [rows, 1], and the mean entropy."""
        coder, log_probs, entropies = self.coder, [], []
        if coder.num_segments:
            log_probabilities = coder.log_probabilities(outputs, allowed)
            log_probs.append(log_probabilities.gather(2, coder.choices(actions)[..., None]).sum(1))
            entropies.append((log_probabilities.exp() * log_probabilities).sum() / -len(outputs))
        if coder.num_continuous:
            log_density, entropy = self.continuous(outputs).log_prob_and_entropy(actions[:, coder.num_segments :])
            log_probs.append(log_density)
            entropies.append(entropy)
        return sum(log_probs[1:], log_probs[0]), sum(entropies[1:], entropies[0])
