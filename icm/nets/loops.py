"""A deterministic policy that meets the same observation again makes the same choice again, and may circle for ever.

To break such loops, it takes

    argmax over a of  log p(a) - PENALTY * log(1 + the times that it lately chose a at this very observation).

Where nothing repeats, that is the likeliest action. One that it is sure of, such as waiting, outlasts many repeats.
"""

import torch
from torch import Tensor

from icm.nets.dense import Features
from icm.nets.distributions import ActionCoder

WINDOW = 128  # steps that it looks back on
PENALTY = 3.0
MARKS, TOLERANCE = 2, 3e-4  # so many sums over its features tell one observation from another, beyond rounding


def history_size(coder: ActionCoder) -> int:
    """Of a row: each recent step's marks, and then its choices, counted from 1. Zeros stand for no step."""
    return WINDOW * (MARKS + coder.num_segments)


def break_loops(present: Features, log_probs: Tensor, history: Tensor) -> tuple[Tensor, Tensor]:
    """The choices, and the history that holds them. `log_probs` is [rows, segments, choices].

    A later segment counts only the steps that agreed on the earlier ones, so that every combination gets its turn.
    """
    marks, steps = _marks(present), history.unflatten(1, (-1, WINDOW))
    is_same = (steps[:, :MARKS] - marks[..., None]).abs().sum(1) < TOLERANCE
    numbers = torch.arange(log_probs.shape[2], device=history.device) + 1
    newest = [marks]
    for segment, earlier in zip(log_probs.unbind(1), steps[:, MARKS:].unbind(1), strict=True):
        tries = ((earlier * is_same)[..., None] == numbers).sum(1, dtype=torch.float32)
        newest.append((segment - PENALTY * tries.log1p()).argmax(1, keepdim=True).float() + 1)
        is_same = is_same & (earlier == newest[-1])
    step = torch.cat(newest, dim=1)
    return step[:, MARKS:] - 1, torch.cat([steps[..., 1:], step[..., None]], dim=2).flatten(1)


def _marks(present: Features) -> Tensor:
    """Each input has a weight in each sum that is as good as random."""
    rates = torch.arange(MARKS, device=present.dense.device) + 1.0
    marks = torch.zeros_like(rates)
    if width := present.dense.shape[1]:
        marks = present.dense @ _scrambled(torch.arange(width, device=rates.device), rates)
    return marks if present.hot is None else marks + _scrambled(present.hot + width, rates).sum(1)


def _scrambled(places: Tensor, rates: Tensor) -> Tensor:
    return (((places + 1) * (places + 1) % 10_007)[..., None] * rates).sin()
