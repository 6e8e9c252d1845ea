"""Checks against object boxes: invented objects (CHAIR, Rohrbach et al. 2018) and the pointing game.

Each function takes one item for each photo. A photo whose boxes are None is left out.
"""

from collections.abc import Sequence

import numpy as np

from captioner.datasets.boxes import Box
from captioner.evaluation.objects import ObjectNames
from captioner.evaluation.tokenizer import tokenize
from captioner.results import Caption

Boxes = Sequence[Sequence[Box] | None]


def _object_names(boxes: Boxes) -> ObjectNames:
    return ObjectNames({box.category for group in boxes for box in group or ()})


def chair_counts(candidates: Sequence[str], references: Sequence[Sequence[str]], boxes: Boxes) -> np.ndarray:
    """(photos, 4): has boxes, names an absent object, objects named, absent objects named.

    As in the paper, an object is there if it has a box or if a reference names it.
    """
    names = _object_names(boxes)
    counts = np.zeros((len(candidates), 4))
    for row, (candidate, texts, group) in enumerate(zip(candidates, references, boxes, strict=True)):
        if group is not None:
            there = {box.category for box in group}
            there |= {mention.category for text in texts for mention in names.mentions(tokenize(text))}
            absent = [mention.category not in there for mention in names.mentions(tokenize(candidate))]
            counts[row] = 1, any(absent), len(absent), sum(absent)
    return counts


def peak(attention: np.ndarray) -> tuple[float, float]:
    """The centre of the strongest cell, as fractions of the frame: across, then down."""
    rows, columns = attention.shape
    row, column = divmod(int(attention.argmax()), columns)
    return (column + 0.5) / columns, (row + 0.5) / rows


def _inside(x: float, y: float, boxes: Sequence[Box]) -> bool:
    return any(box.left <= x <= box.right and box.top <= y <= box.bottom for box in boxes)


def pointing_counts(captions: Sequence[Caption], boxes: Boxes) -> np.ndarray:
    """(photos, 3): words that name a boxed category, and how often the peak and the centre are in its box."""
    names = _object_names(boxes)
    counts = np.zeros((len(captions), 3))
    for row, (caption, group) in enumerate(zip(captions, boxes, strict=True)):
        if not group or caption.attention is None:
            continue
        words = [(tokenize(word) or [""])[0] for word in caption.words]  # "man's" names a man
        for position, category in names.mentions(words):
            if targets := [box for box in group if box.category == category]:
                counts[row] += (
                    1,
                    _inside(*peak(caption.attention[position]), targets),
                    _inside(0.5, 0.5, targets),
                )
    return counts


def chair(candidates: Sequence[str], references: Sequence[Sequence[str]], boxes: Boxes) -> dict[str, float]:
    """The shares of captions (CHAIRs) and of object words (CHAIRi) that name something absent."""
    photos, wrong, named, absent = chair_counts(candidates, references, boxes).sum(axis=0).tolist()
    return {"images": int(photos), "CHAIRs": wrong / max(photos, 1), "CHAIRi": absent / max(named, 1)}


def pointing(captions: Sequence[Caption], boxes: Boxes) -> dict[str, float]:
    words, hits, centre = pointing_counts(captions, boxes).sum(axis=0).tolist()
    return {"words": int(words), "pointing": hits / max(words, 1), "centre": centre / max(words, 1)}


def has_people(boxes: Sequence[Box]) -> bool:
    return any(box.category == "person" for box in boxes)
