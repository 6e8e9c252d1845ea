"""Photos' features and captions, by way of training's feature cache."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

import captioner
from captioner.io.parallel import batches, core_count, ordered_map
from captioner.model.checkpoint import StoredEncoder, load_checkpoint
from captioner.training.distributed import Processes
from captioner.training.pipeline import extract

ALONE = Processes(torch.device("cpu"))


def summaries_of(paths: Sequence[Path], encoder: StoredEncoder) -> np.ndarray:
    cache, keys = extract(list(paths), encoder, ALONE)
    return cache.overviews([keys[path] for path in paths])[1]


def captions_of(paths: Sequence[Path], model: str, options: captioner.Options) -> Iterator[captioner.Caption]:
    cache, keys = extract(list(paths), load_checkpoint(model).encoder, ALONE)
    loaded = captioner.load(model)

    def describe(batch: list[Path]) -> list[captioner.Caption]:
        return loaded.describe_features(*cache.read([keys[path] for path in batch]), options)

    for captions in ordered_map(describe, batches(paths, 16), core_count()):
        yield from captions
