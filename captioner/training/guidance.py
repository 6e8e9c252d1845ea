"""Teaching attention where each word is, with no boxes.

A linear probe learns from whole photos which words their captions use. Applied to each cell, it shows where
the evidence for a word lies (Zhou et al. 2016), and training pulls the decoder's attention that way.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from captioner.decoding.grammar import OPENERS, among
from captioner.model.vocabulary import SPECIAL, Vocabulary
from captioner.training.corpus import Item
from captioner.training.ridge import ridge

MIN_PHOTOS = 1000  # with fewer, the probes point worse than attention that is left alone
RIDGE, TRANSLATION_RIDGE = 0.3, 0.01
SHARPNESS = 2.0
PHOTOS_FOR_HALF_WEIGHT = 20


class Guide(nn.Module):
    probes: Tensor
    weights: Tensor

    def __init__(self, items: Sequence[Item], mean_cells: np.ndarray, vocabulary: Vocabulary) -> None:
        super().__init__()
        centred = mean_cells - mean_cells.mean(0)
        evidence = np.zeros((len(vocabulary), centred.shape[1]), np.float32)
        photos = np.zeros(len(vocabulary), np.float32)
        for item, features in zip(items, centred, strict=True):
            words, counts = np.unique(item.tokens, return_counts=True)
            evidence[words] += np.outer(counts / len(item.tokens), features)
            photos[words] += 1
        weights = photos / (photos + PHOTOS_FOR_HALF_WEIGHT) * ~among(vocabulary, OPENERS) * vocabulary.widths
        weights[: len(SPECIAL)] = 0
        probes = ridge(centred.T @ centred, evidence.T, RIDGE).T
        self.register_buffer("probes", torch.tensor(probes).contiguous(), persistent=False)
        self.register_buffer("weights", torch.tensor(weights), persistent=False)

    def translate(self, pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
        """Make the probes read another encoder's cells, from batches of its cells and of their own encoder's.

        A vision transformer keeps what it knows of the whole photo in background cells, where probes fitted
        to it would point. A CNN's probes point at the object, and each of its cells can be predicted.
        """
        scatter = shared = torch.zeros(())
        for pair in pairs:
            theirs, ours = (torch.tensor(cells - cells.mean(1, keepdims=True)) for cells in pair)
            sides = [round(cells.shape[1] ** 0.5) for cells in pair]
            places = torch.eye(sides[1] ** 2).view(-1, 1, sides[1], sides[1])
            resize = functional.interpolate(places, sides[0], mode="bicubic").flatten(1)  # (ours, theirs)
            scatter = scatter + theirs.flatten(0, 1).T @ theirs.flatten(0, 1)
            shared = shared + (resize @ theirs).flatten(0, 1).T @ ours.flatten(0, 1)
        self.probes = self.probes @ torch.tensor(ridge(scatter.numpy(), shared.numpy(), TRANSLATION_RIDGE)).T

    def forward(self, attention: Tensor, cells: Tensor, words: Tensor) -> Tensor:
        """Cross-entropy of attention (B, K, T, N) against the probes' maps, summed over words (B, K, T)."""
        with torch.no_grad():
            maps = (self.probes[words.flatten(1)] @ cells.transpose(1, 2)).float().view(attention.shape)
            target = (SHARPNESS * maps / (maps.std(-1, keepdim=True, correction=0) + 1e-12)).softmax(-1)
        return -(self.weights[words][..., None] * target * (attention + 1e-6).log()).sum()
