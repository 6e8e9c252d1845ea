"""What the decoder is shown in training: cached features, or augmented photos for a fine-tuned encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageEnhance
from torch import Tensor

from captioner.images import load_pixels, open_photo
from captioner.model.config import EncoderConfig
from captioner.networks.encoder import Encoder
from captioner.runtime.torch_runtime import TorchEncoder
from captioner.training.corpus import Item
from captioner.training.features import FeatureCache
from captioner.training.settings import Settings
from captioner.training.text_only import TextSummaries

SMALLEST_CROP = 0.8  # of each side; a smaller crop cuts off what the captions name


@dataclass(frozen=True, eq=False)
class Inputs:
    settings: Settings
    config: EncoderConfig
    cache: FeatureCache
    keys: dict[Path, int]
    """Taken once, so that a photo which is touched during the run is still found."""
    spread: float
    """The deviation of the summaries' values about their mean."""
    text_summaries: TextSummaries | None
    tuned: Encoder | None
    """The encoder, when it is being fine-tuned."""
    device: torch.device

    def training(self, items: Sequence[Item], step: int) -> tuple[Tensor, Tensor, Tensor]:
        """Cells, summaries and noise, drawn by seed, step and item, whichever process has the item."""
        randoms = [np.random.default_rng([self.settings.seed, step, item.group]) for item in items]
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
        elif self.tuned:
            pixels = [self._augmented(path, random) for path, random in zip(paths, randoms, strict=True)]
            cells, summary = self.tuned(*self._tensors(np.stack(pixels)))
        else:
            keys = [self.keys[path] for path in paths]
            cells, summary = self._tensors(*self.cache.read(keys, self._kept_cells(randoms)))
        noise = np.stack([random.standard_normal(summary.shape[1], np.float32) for random in randoms])
        return cells, summary, self._tensors(noise * (self.settings.summary_noise * self.spread))[0]

    def plain(self, paths: Sequence[Path]) -> tuple[np.ndarray, np.ndarray]:
        if self.tuned is None:
            return self.cache.read([self.keys[path] for path in paths])
        return self.encode_tuned(np.stack([load_pixels(path, self.config.size) for path in paths]))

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

    def _augmented(self, path: Path, random: np.random.Generator) -> np.ndarray:
        photo = open_photo(path, self.config.size)
        size = np.array(photo.size)
        kept = np.ceil(size * random.uniform(SMALLEST_CROP, 1, 2))
        corner = np.floor((size - kept) * random.random(2))
        pixels = load_pixels(photo.crop((*corner, *(corner + kept))), self.config.size)
        pixels = np.asarray(
            ImageEnhance.Brightness(Image.fromarray(pixels)).enhance(random.uniform(0.8, 1.2))
        )
        return pixels[:, ::-1] if random.random() < 0.5 else pixels

    def _tensors(self, *arrays: np.ndarray) -> tuple[Tensor, ...]:
        return tuple(torch.as_tensor(array, device=self.device) for array in arrays)
