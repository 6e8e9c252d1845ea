"""Fitting a linear scorer of names, starting from the text tower's own."""

from dataclasses import dataclass

import numpy as np
import torch

from captioner.training.distributed import mixed_precision

BATCH, EPOCHS, RATE = 256, 3, 5e-4


@dataclass(frozen=True)
class Scorer:
    weights: np.ndarray
    """(S, names)"""
    bias: np.ndarray

    def __call__(self, summaries: np.ndarray) -> np.ndarray:
        return summaries @ self.weights + self.bias


def refined(
    start: Scorer,
    summaries: np.ndarray,
    targets: tuple[np.ndarray, np.ndarray],
    descriptions: np.ndarray,
) -> Scorer:
    """`start`, moved towards each photo's target names and their chances (photos, few).

    A name's weights change only through its description (names, D), a text vector, so that what is learned
    about the names in the training photos carries over to those that are in none.
    """
    centre, spread = summaries.mean(0), summaries.std(0).mean()
    descriptions = descriptions - descriptions.mean(0)
    described = torch.tensor(descriptions / np.linalg.norm(descriptions, axis=1).mean())
    inputs = torch.tensor(np.c_[(summaries - centre) / spread, np.full(len(summaries), 4, "f")])
    fixed = torch.tensor(np.r_[start.weights * spread, start(centre[None]) / 4].astype("f"))
    names, chances = map(torch.tensor, targets)
    change = torch.zeros(inputs.shape[1], described.shape[1], requires_grad=True)
    optimizer = torch.optim.Adam([change], RATE)
    torch.manual_seed(0)
    steps = [batch for _ in range(EPOCHS) for batch in torch.randperm(len(inputs)).split(BATCH)]
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(steps))
    for batch in steps:
        with mixed_precision(torch.device("cpu")):
            logits = (inputs[batch] @ fixed).float() + inputs[batch] @ change @ described.T
        (-(logits.log_softmax(1).gather(1, names[batch]) * chances[batch]).sum(1).mean()).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    moved = (change.detach() @ described.T).numpy()
    weights = moved[:-1] / spread
    return Scorer(start.weights + weights, start.bias + 4 * moved[-1] - centre @ weights)
