"""Fitting what `captioner.model.confidence` reads: linear maps of the encoder's summary."""

from collections.abc import Sequence

import numpy as np

from captioner.evaluation.metrics.cider import Cider
from captioner.evaluation.metrics.tokenizer import tokenize
from captioner.images import load_pixels
from captioner.io.parallel import batches
from captioner.model.checkpoint import Tensors
from captioner.model.confidence import screened_out
from captioner.runtime import Encode
from captioner.training.non_photos import KINDS, Draw
from captioner.training.ridge import ridge

DRAWN_OF_EACH_KIND = 48
# On a scale where the mean training photo is 0 and the mean drawn picture is 1.
THRESHOLD = 0.4
# The threshold rises until no more than this share of the training photos is past it.
MOST_HELD_BACK = 0.002
MIN_PHOTOS_FOR_AGREEMENT = 1000


def fit_screen(summaries: np.ndarray, encode: Encode, size: int, kinds: Sequence[Draw] = KINDS) -> Tensors:
    """For each kind of drawing, the direction from the training photos to it."""
    random, mean = np.random.default_rng(0), summaries.mean(0)
    photos = summaries - mean
    weights = []
    for draw in kinds:
        pictures = (load_pixels(draw(random), size) for _ in range(DRAWN_OF_EACH_KIND))
        drawn = np.concatenate([encode(np.stack(batch))[1] for batch in batches(pictures, 8)]) - mean
        weights.append(_discriminant(photos, drawn))
    weight = np.stack(weights, 1)
    highest = np.quantile(photos @ weight, 1 - MOST_HELD_BACK, 0, method="higher")
    bias = -mean @ weight - np.maximum(THRESHOLD, highest + 0.01)
    return {"screen_weight": weight.astype(np.float32), "screen_bias": bias.astype(np.float32)}


def suits(tensors: Tensors, summaries: np.ndarray) -> bool:
    """Whether the screen lets nearly all of these photos through."""
    return bool(screened_out(tensors, summaries).mean() <= 5 * MOST_HELD_BACK)


def fit_agreement(summaries: np.ndarray, captions: Sequence[Sequence[str]]) -> Tensors:
    """Predicts how well a photo's captions score against each other, above or below the usual."""
    rows = [row for row, group in enumerate(captions) if len(group) > 1]
    weight, mean = np.zeros(summaries.shape[1]), summaries.mean(0)
    if len(rows) >= MIN_PHOTOS_FOR_AGREEMENT:
        groups = [[tokenize(text) for text in captions[row]] for row in rows]
        cider, agreement = Cider(groups), []
        for batch in batches(groups, 500):
            others = [group[:place] + group[place + 1 :] for group in batch for place in range(len(group))]
            scores = iter(cider.score([words for group in batch for words in group], others))
            agreement += [np.mean([next(scores) for _ in group]) for group in batch]
        mean = summaries[rows].mean(0)
        photos = summaries[rows] - mean
        weight = ridge(photos.T @ photos, photos.T @ np.array(agreement, np.float32), 0.5)
    return {"agreement_weight": weight.astype(np.float32), "agreement_bias": np.array([-mean @ weight], "f")}


def fit_scenes(scenes: np.ndarray, others: np.ndarray) -> Tensors:
    """The log-odds that a summary is of an everyday scene, and not of any other picture."""
    mean = others.mean(0)
    direction = _discriminant(others - mean, scenes - mean, 0.1)
    variance = ((others @ direction).var() + (scenes @ direction).var()) / 2
    bias = -(mean @ direction + 0.5) / variance
    return {"scene_weight": (direction / variance).astype(np.float32), "scene_bias": np.array([bias], "f")}


def _discriminant(centred: np.ndarray, others: np.ndarray, strength: float = 2) -> np.ndarray:
    """Fisher's direction from summaries whose mean is 0 to the others, scaled so that their mean is 1."""
    direction = ridge(centred.T @ centred / len(centred) + np.cov(others.T), others.mean(0), strength)
    return direction / max(direction @ others.mean(0), 1e-12)
