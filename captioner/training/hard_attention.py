"""Teaching attention that draws one cell, and so has no gradient of its own (Xu et al. 2015, section 4.1)."""

import torch
from torch import Tensor

BASELINE_DECAY = 0.9


def sampling_loss(log_chances: Tensor, word_losses: Tensor, real: Tensor, baseline: float) -> Tensor:
    """REINFORCE: a caption's draws become likelier if its words cost less than the `baseline`, on average.

    `log_chances` and `real` are (B, K, T), and `word_losses` has one value for each real place.
    """
    losses = torch.zeros_like(log_chances).masked_scatter_(real, word_losses.detach())
    excess = losses.sum(-1) / real.sum(-1).clamp(min=1) - baseline
    return (excess[..., None] * log_chances)[real].sum()


def entropy(attention: Tensor) -> Tensor:
    """Of maps (..., N), summed."""
    return -(attention * attention.clamp(min=1e-30).log()).sum()


def moved_baseline(baseline: float | None, word_loss: float) -> float:
    return word_loss if baseline is None else BASELINE_DECAY * baseline + (1 - BASELINE_DECAY) * word_loss
