"""Fit the tables of names for the two bundled encoders, as FOLDER/clip.names and FOLDER/siglip.names.

    python -m recipes.names data/wide FOLDER

It needs transformers, and WordNet's list of nouns, which Debian's wordnet-base installs.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from captioner.datasets import read_dataset
from captioner.io.parallel import batches
from captioner.model.pretrained import CLIP, SIGLIP
from captioner.training.encoders import choose_encoder
from recipes.features import summaries_of
from recipes.names.fitting import Scorer, refined
from recipes.names.listing import read_names
from recipes.names.prior import in_order, prior
from recipes.names.table import packed
from recipes.names.texts import clip_vectors, siglip_vectors, unit

CLIP_SCALE, SIGLIP_SCALE = 100, 117  # the temperatures that they were trained with
# These were chosen on things/val.
HUB_CORRECTION = 0.3
SHARES = {"siglip": 0.85, "clip": 0.25}
SUBJECT_BONUS = 3
TARGET_NAMES = 24
DESCRIPTION_WIDTH = 256


def zero_shot(vectors: np.ndarray, summaries: np.ndarray, bias: np.ndarray) -> Scorer:
    """Some names are near every photo, and lose part of that lead."""
    return Scorer(vectors.T, bias - HUB_CORRECTION * summaries.mean(0) @ vectors.T)


def taught(
    towers: dict[str, tuple[Scorer, np.ndarray]], subjects: list[list[int]]
) -> tuple[np.ndarray, np.ndarray]:
    """Each photo's likeliest names and their chances, by both encoders and by its caption's subject."""
    names, chances = [], []
    for rows in batches(range(len(subjects)), 2000):
        logits = sum(SHARES[key] * scorer(summaries[rows]) for key, (scorer, summaries) in towers.items())
        for own, row in zip(logits, rows, strict=True):
            own[subjects[row]] += SUBJECT_BONUS
        best = torch.tensor(logits).topk(TARGET_NAMES)
        names.append(best.indices.numpy())
        chances.append(best.values.softmax(1).numpy())
    return np.concatenate(names), np.concatenate(chances)


def main_axes(vectors: np.ndarray) -> np.ndarray:
    centred = vectors - vectors.mean(0)
    return unit(centred @ np.linalg.eigh(centred.T @ centred)[1][:, -DESCRIPTION_WIDTH:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--nouns", type=Path, default=Path("/usr/share/wordnet/index.noun"))
    arguments = parser.parse_args()
    names, examples = read_names(), read_dataset(arguments.dataset).split("train")
    numbers = {form: place // 2 for place, form in enumerate(names.forms)}
    mentions = [in_order(example.captions[0], numbers) for example in examples]
    bias = prior(names, mentions, arguments.nouns)

    paths, towers = [example.path for example in examples], {}
    for key, encoder, vectors in (
        ("clip", CLIP, CLIP_SCALE * clip_vectors(names)),
        ("siglip", SIGLIP, SIGLIP_SCALE * siglip_vectors(names)),
    ):
        summaries = unit(summaries_of(paths, choose_encoder(encoder.repository, paths)))
        towers[key] = zero_shot(vectors, summaries, bias), summaries
    targets = taught(towers, [own[:1] for own in mentions])
    descriptions = np.hstack([main_axes(scorer.weights.T) for scorer, _ in towers.values()])
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for key, (start, summaries) in towers.items():
        scorer = refined(start, summaries, targets, descriptions)
        packed(names, scorer.weights, scorer.bias, summaries).write(arguments.folder / f"{key}.names")


main()
