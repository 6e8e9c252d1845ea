"""Checks against object boxes: invented objects (CHAIR, Rohrbach et al. 2018) and the pointing game.

Each function takes one item for each photo. A photo whose boxes are None counts for nothing.
"""

from collections.abc import Sequence

import numpy as np

from captioner.datasets.boxes import Box
from captioner.evaluation.metrics.tokenizer import tokenize
from captioner.evaluation.metrics.uncertainty import Measure, ratio
from captioner.evaluation.objects import ObjectNames
from captioner.results import Caption

Boxes = Sequence[Sequence[Box] | None]


def _object_names(boxes: Boxes) -> ObjectNames:
    return ObjectNames({box.category for group in boxes for box in group or ()})


def chair_measure(candidates: Sequence[str], references: Sequence[Sequence[str]], boxes: Boxes) -> Measure:
    """The shares of captions (CHAIRs) and of object words (CHAIRi) that name something absent.

    As in the paper, an object is there if it has a box or if a reference names it.
    """
    names = _object_names(boxes)
    counts = np.zeros((len(candidates), 4))
    for row, (candidate, texts, group) in enumerate(zip(candidates, references, boxes, strict=True)):
        if group is not None:
            there = {box.category for box in group}
            there |= {mention.category for text in texts for mention in names.mentions(tokenize(text))}
            absent = [mention.category not in there for mention in names.mentions(tokenize(candidate))]
            counts[row] = 1, len(absent), any(absent), sum(absent)
    return Measure(("CHAIRs", "CHAIRi"), counts, lambda totals: ratio(totals[..., 2:], totals[..., :2]))


def peak(attention: np.ndarray) -> tuple[float, float]:
    """The centre of the strongest cell, as fractions of the frame: across, then down."""
    rows, columns = attention.shape
    row, column = divmod(int(attention.argmax()), columns)
    return (column + 0.5) / columns, (row + 0.5) / rows


def _inside(x: float, y: float, boxes: Sequence[Box]) -> bool:
    return any(box.left <= x <= box.right and box.top <= y <= box.bottom for box in boxes)


def bare_words(caption: Caption) -> list[str]:
    """One for each of its words, without case or punctuation: "(Man's," names a man."""
    return [next((t for t in tokenize(word) if t[0].isalnum()), "") for word in caption.words]


def pointing_measure(captions: Sequence[Caption], boxes: Boxes) -> Measure:
    """Of the words that name a boxed category, the shares where the peak and the centre are in such a box."""
    names = _object_names(boxes)
    counts = np.zeros((len(captions), 3))
    for row, (caption, group) in enumerate(zip(captions, boxes, strict=True)):
        if not group or caption.attention is None:
            continue
        for position, category in names.mentions(bare_words(caption)):
            if targets := [box for box in group if box.category == category]:
                x, y = peak(caption.attention[position])
                counts[row] += 1, _inside(x, y, targets), _inside(0.5, 0.5, targets)
    return Measure(("pointing", "centre"), counts, lambda totals: ratio(totals[..., 1:], totals[..., :1]))


def _shares(measure: Measure, counted: str) -> dict[str, float]:
    shares = dict(zip(measure.keys, measure.values().tolist(), strict=True))
    return {counted: int(measure.table[:, 0].sum()), **shares}


def chair(candidates: Sequence[str], references: Sequence[Sequence[str]], boxes: Boxes) -> dict[str, float]:
    return _shares(chair_measure(candidates, references, boxes), "images")


def pointing(captions: Sequence[Caption], boxes: Boxes) -> dict[str, float]:
    return _shares(pointing_measure(captions, boxes), "words")


def has_people(boxes: Sequence[Box]) -> bool:
    return any(box.category == "person" for box in boxes)
