"""What the decoder is shown in training: cached features, or augmented photos for a fine-tuned encoder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from captioner.model.config import EncoderConfig
from captioner.networks.encoder import Encoder
from captioner.runtime.torch_runtime import TorchEncoder
from captioner.training.corpus import Item
from captioner.training.features import CachedFeatures, FreshFeatures
from captioner.training.photos import Pixels, Seeds, augmented_photos
from captioner.training.settings import Settings
from captioner.training.text_only import TextSummaries

Parts = Sequence[Sequence[Item]]


class Step(NamedTuple):
    """One process's share of a step."""

    number: int
    parts: Parts
    photos: Pixels
    """Empty unless the encoder is being fine-tuned."""


@dataclass(frozen=True, eq=False)
class Inputs:
    settings: Settings
    config: EncoderConfig
    source: CachedFeatures | Encoder
    """The encoder itself, when it is being fine-tuned."""
    spread: float
    """The deviation of the summaries' values about their mean."""
    text_summaries: TextSummaries | None
    device: torch.device

    @property
    def tuned(self) -> Encoder | None:
        return self.source if isinstance(self.source, Encoder) else None

    def steps(self, shares: Sequence[Parts], first: int) -> Iterator[Step]:
        """The steps from number `first` on."""
        numbers = range(first, first + len(shares))
        if not self.tuned:
            return (Step(number, parts, {}) for number, parts in zip(numbers, shares, strict=True))
        # The last number keeps these draws apart from the noise's.
        seeds: list[Seeds] = [
            {item.path: (self.settings.seed, number, item.group, 1) for item in chain(*parts) if item.path}
            for number, parts in zip(numbers, shares, strict=True)
        ]
        return map(Step._make, zip(numbers, shares, augmented_photos(seeds, self.config.size), strict=True))

    def training(self, items: Sequence[Item], step: Step) -> tuple[Tensor, Tensor, Tensor]:
        """Cells, summaries and noise, drawn by seed, step and item, whichever process has the item."""
        randoms = [np.random.default_rng([self.settings.seed, step.number, item.group]) for item in items]
        paths = [item.path for item in items if item.path]
        if not paths:
            assert self.text_summaries
            drawn = [
                self.text_summaries.draw(item.group, random)
                for item, random in zip(items, randoms, strict=True)
            ]
            cells, summary = self._tensors(
                np.empty((len(items), 0, self.config.channels), "f"), np.stack(drawn)
            )
        elif isinstance(self.source, Encoder):
            cells, summary = self.source(*self._tensors(np.stack([step.photos[path] for path in paths])))
        else:
            cells, summary = self._tensors(*self.source.read(paths, self._kept_cells(randoms)))
        noise = np.stack([random.standard_normal(summary.shape[1], np.float32) for random in randoms])
        return cells, summary, self._tensors(noise * (self.settings.summary_noise * self.spread))[0]

    def plain(self, paths: Sequence[Path]) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(self.source, Encoder):
            return FreshFeatures(self.encode_tuned, self.config.size).read(paths)
        return self.source.read(paths)

    def encode_tuned(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert self.tuned
        return TorchEncoder(self.tuned, self.device)(pixels)

    def _kept_cells(self, randoms: Sequence[np.random.Generator]) -> np.ndarray | None:
        """Leaving cells out regularises and saves work. The bidirectional layer needs them all."""
        decoder, count = self.settings.decoder, self.config.rows * self.config.columns
        if decoder.bidirectional:
            return None
        kept = max(1, round(self.settings.cell_share * count)) if decoder.has_attention else 1
        return np.stack([random.permutation(count)[:kept] for random in randoms])

    def _tensors(self, *arrays: np.ndarray) -> tuple[Tensor, ...]:
        return tuple(torch.as_tensor(array, device=self.device) for array in arrays)
