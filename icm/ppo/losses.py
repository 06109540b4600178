"""PPO's losses (Schulman et al., 2017), as pure functions. They are the compiled engine's reference too."""

import torch
from torch import Tensor


def policy_loss(log_ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """-mean(min(r * A, clip(r, 1 - c, 1 + c) * A)), where r = new probability / old probability."""
    ratio = log_ratio.exp()
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()


def value_loss(value: Tensor, old_value: Tensor, returns: Tensor, clip: float | None) -> Tensor:
    """(V - R)^2 / 2, summed over streams and averaged over rows.

    With `clip`, the larger of that and the same error for a V held within `clip` of the old value.
    """
    error = (value - returns).square()
    if clip is not None:
        error = torch.maximum(error, (value.clamp(old_value - clip, old_value + clip) - returns).square())
    return error.sum() * (0.5 / len(value))


def ratio_figures(log_ratio: Tensor, clip: float) -> tuple[Tensor, Tensor]:
    """The KL estimate mean(r - 1 - log r), and the share of ratios outside the clip."""
    excess = log_ratio.detach().expm1()
    return (excess - log_ratio.detach()).mean(), (excess.abs() > clip).float().mean()


def explained_variance(values: Tensor, returns: Tensor) -> float:
    """1 - Var(R - V) / Var(R): 1 for a perfect critic, 0 for a constant one, and 0 if R never varies."""
    variance = float(returns.var(correction=0))
    return 1 - float((returns - values).var(correction=0)) / variance if variance > 0 else 0.0
