"""Teaching attention where each word is, with no boxes.

A linear probe learns from whole photos which words their captions use. Applied to each cell, it shows where
the evidence for a word lies (Zhou et al. 2016), and training pulls the decoder's attention that way.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from captioner.decoding.filters import Grammar
from captioner.model.vocabulary import SPECIAL, Vocabulary
from captioner.training.corpus import Item

MIN_PHOTOS = 1000  # with fewer, the probes point worse than attention that is left alone
RIDGE = 0.3
SHARPNESS = 2.0
PHOTOS_FOR_HALF_TRUST = 20


class Guide(nn.Module):
    probes: Tensor
    trust: Tensor

    def __init__(self, items: Sequence[Item], mean_cells: np.ndarray, vocabulary: Vocabulary) -> None:
        super().__init__()
        centred = mean_cells - mean_cells.mean(0)
        evidence = np.zeros((len(vocabulary), centred.shape[1]), np.float32)
        photos = np.zeros(len(vocabulary), np.float32)
        for item, features in zip(items, centred, strict=True):
            words, counts = np.unique(item.tokens, return_counts=True)
            evidence[words] += np.outer(counts / len(item.tokens), features)
            photos[words] += 1
        scatter = centred.T @ centred
        scatter[np.diag_indices_from(scatter)] += RIDGE * np.trace(scatter) / len(scatter) + 1e-6
        trust = photos / (photos + PHOTOS_FOR_HALF_TRUST) * ~Grammar(vocabulary).opener
        trust[: len(SPECIAL)] = 0
        self.register_buffer("probes", torch.tensor(evidence @ np.linalg.inv(scatter)), persistent=False)
        self.register_buffer("trust", torch.tensor(trust), persistent=False)

    def forward(self, attention: Tensor, cells: Tensor, words: Tensor) -> Tensor:
        """Cross-entropy of attention (B, K, T, N) against the probes' maps, summed over words (B, K, T)."""
        with torch.no_grad():
            maps = (self.probes[words.flatten(1)] @ cells.transpose(1, 2)).float().view(attention.shape)
            target = (SHARPNESS * maps / (maps.std(-1, keepdim=True, correction=0) + 1e-12)).softmax(-1)
        return -(self.trust[words][..., None] * target * (attention + 1e-6).log()).sum()
