"""Photos' summaries, by way of training's feature cache."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from captioner.model.checkpoint import StoredEncoder
from captioner.training.distributed import Processes
from captioner.training.pipeline import extract

ALONE = Processes(torch.device("cpu"))


def summaries_of(paths: Sequence[Path], encoder: StoredEncoder) -> np.ndarray:
    cache, keys = extract(list(paths), encoder, ALONE)
    return cache.overviews([keys[path] for path in paths])[1]
