"""A deterministic policy that meets the same input again makes the same choice again, and so may circle for ever.

To break such loops, it takes

    argmax over a of  log p(a) - PENALTY * log(1 + the times that it lately chose a from these very probabilities).

Where nothing repeats, that is the likeliest action. One that it is sure of, such as waiting, outlasts many repeats.
"""

import torch
from torch import Tensor

from icm.nets.distributions import ActionCoder

WINDOW = 128  # steps that it looks back on
PENALTY = 3.0
MARKS, TOLERANCE = 2, 3e-4  # so many sums of the log probabilities tell one input from another, beyond rounding
LEAST_LOG_PROBABILITY = -30.0  # or a masked choice would swamp those sums


def history_size(coder: ActionCoder) -> int:
    """Of a row: each recent step's marks, and then its choices. Zeros match no step."""
    return WINDOW * (MARKS + coder.num_segments)


def break_loops(
    coder: ActionCoder, outputs: Tensor, allowed: Tensor | None, actions: Tensor, history: Tensor
) -> tuple[Tensor, Tensor]:
    """The actions to take in place of the likeliest, and the history that holds them."""
    log_probs = coder.log_probabilities(outputs, allowed)
    weights = torch.arange(MARKS * coder.positions.numel(), device=outputs.device).sin().abs().view(-1, MARKS)
    marks = log_probs.clamp(min=LEAST_LOG_PROBABILITY).flatten(1) @ weights
    steps = history.unflatten(1, (-1, WINDOW))
    is_same = (steps[:, :MARKS] - marks[..., None]).abs().sum(1, keepdim=True) < TOLERANCE
    earlier = steps[:, MARKS:]
    tries = torch.zeros_like(log_probs).scatter_add(2, earlier.long(), is_same.float().expand_as(earlier))
    choices = (log_probs - PENALTY * tries.log1p()).argmax(2).float()
    steps = torch.cat([steps[..., 1:], torch.cat([marks, choices], dim=1)[..., None]], dim=2)
    return torch.cat([choices, actions[:, coder.num_segments :]], dim=1), steps.flatten(1)
