"""The photos that the report shows, as small copies inside the page."""

import base64
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from captioner.datasets import Example
from captioner.errors import PhotoError
from captioner.evaluation.grounding import bare_words
from captioner.evaluation.objects import ObjectNames
from captioner.evaluation.scoring import Scoring
from captioner.images import open_photo
from captioner.overlay import fit, heat_map
from captioner.results import Caption

SHOWN_PHOTOS, SHOWN_WORDS, SHOWN_REFERENCES = 6, 4, 5
PHOTO_SIDE, OVERLAY_SIDE = 420, 240


class Overlay(NamedTuple):
    word: str
    probability: float
    picture: str


class Card(NamedTuple):
    name: str
    score: float
    text: str
    compared: list[tuple[str, str]]
    """The other system's name and caption."""
    references: Sequence[str]
    picture: str | None
    overlays: list[Overlay]


def _open(example: Example, side: int) -> Image.Image | None:
    try:
        return open_photo(example.path, side) if example.path else None
    except PhotoError:
        return None


def _embedded(image: Image.Image) -> str:
    content = io.BytesIO()
    image.info.clear()  # the page is for sharing, and Pillow would copy a JPEG's comment into it
    image.save(content, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"


def thumbnail(example: Example, side: int) -> str | None:
    image = _open(example, side)
    return _embedded(ImageOps.fit(image, (side, side))) if image else None


def _overlays(image: Image.Image, caption: Caption) -> list[Overlay]:
    if caption.attention is None:
        return []
    words = bare_words(caption)
    objects = {mention.position for mention in ObjectNames().mentions(words)}
    # After the names of objects, long words are the likeliest to stand for something in the photo.
    ranked = sorted(range(len(words)), key=lambda i: (i not in objects, -len(words[i])))
    small = fit(image, OVERLAY_SIDE)
    return [
        Overlay(caption.words[i], caption.probabilities[i], _embedded(heat_map(small, caption.attention[i])))
        for i in sorted(ranked[:SHOWN_WORDS])
    ]


def _card(scoring: Scoring, example: Example, score: float) -> Card:
    first, *others = scoring.systems
    image = _open(example, PHOTO_SIDE)
    return Card(
        name=example.name,
        score=score,
        text=first.texts[example],
        compared=[(system.name, system.texts[example]) for system in others],
        references=example.captions[:SHOWN_REFERENCES],
        picture=_embedded(fit(image, PHOTO_SIDE)) if image else None,
        overlays=_overlays(image, first.captions[example]) if image and first.captions else [],
    )


def best_and_worst(scoring: Scoring, key: str) -> dict[str, list[Card]]:
    measure = scoring.measures[0][0]
    scores = measure.reduce(measure.table)[:, measure.keys.index(key)]
    ranked = np.argsort(-scores, kind="stable")
    best = ranked[: min(SHOWN_PHOTOS, (len(ranked) + 1) // 2)]
    worst = ranked[len(best) :][::-1][:SHOWN_PHOTOS]
    return {
        name: [_card(scoring, scoring.examples[row], scores[row]) for row in rows]
        for name, rows in (("best", best), ("worst", worst))
    }
