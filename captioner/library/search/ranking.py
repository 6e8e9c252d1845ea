"""How well photos match a query.

Shapes: N photos, S the summary's width.
"""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from captioner.decoding.grammar import OPENERS
from captioner.errors import UsageError
from captioner.model.checkpoint import BUNDLED, StoredEncoder, load_checkpoint
from captioner.model.english import IRREGULAR_PLURALS
from captioner.model.pretrained import Pretrained, find_pretrained
from captioner.model.snapshots import is_hub_name
from captioner.records.text import encode

if TYPE_CHECKING:
    from captioner.runtime.text_encoder import OnnxTextEncoder

# These were chosen on COCO val, and checked on wide val and things/val.
HUB_CORRECTION, NEIGHBOURS = 0.4, 16
WORDS_WEIGHT = 0.03
LIKENESS_WEIGHT = 0.2
"""Beside words. Photos' cosines with each other spread about five times as far as theirs with a text."""
SHORTLIST = 500
"""So many photos, at least, are scored in full. The cosine alone picks them."""
MOST_QUERY_CHARACTERS = 10_000

_FILLERS = frozenset([*OPENERS.split(), "photo", "picture", "image", "there", "this", "her", "s"])
_SINGULARS = {several: one for one, several in IRREGULAR_PLURALS.items()}
_ROWS_AT_A_TIME = 256


class Described(NamedTuple):
    summary: np.ndarray | None
    """`Caption.context`"""
    text: str = ""
    keywords: Sequence[str] = ()


class Query(NamedTuple):
    words: frozenset[str] = frozenset()
    vector: np.ndarray | None = None
    """The text's, if the model has a text tower."""
    like: np.ndarray | None = None
    """The summary of a photo."""


def text_tower_of(encoder: StoredEncoder) -> Pretrained | None:
    """None also for a fine-tuned encoder, whose summaries have left the tower's space."""
    return None if encoder.weights else find_pretrained(encoder.config.repository or "")


def typical_queries_file(pretrained: Pretrained) -> Path:
    return Path(__file__).parent / "typical_queries" / f"{pretrained.text.name}.npy"


def check_query(text: str) -> None:
    if not re.search(r"\w", text):
        raise UsageError("the query has no words; give some, such as: a fox in the snow")
    if len(text) > MOST_QUERY_CHARACTERS:
        raise UsageError(f"the query is over the limit of {MOST_QUERY_CHARACTERS:,} characters")


class Ranker:
    """Ranks photos that one model has described. Threads may share it."""

    def __init__(self, model: str | os.PathLike[str] | StoredEncoder | None = None) -> None:
        if isinstance(model, StoredEncoder):
            self.tower = text_tower_of(model)
        elif is_hub_name(model):
            self.tower = None
        else:
            self.tower = text_tower_of(load_checkpoint(BUNDLED[0] if model is None else model).encoder)

    def rank(self, query: str, photos: Sequence[Described]) -> list[tuple[int, float]]:
        """Places in `photos` with their scores, best first.

        A model without a text tower gives only the photos whose text or keywords hold a word of the query.
        """
        check_query(query)
        if not photos:
            return []
        summaries = np.array([photo.summary if self.tower else () for photo in photos], np.float32)
        texts = [" ".join([photo.text, *photo.keywords]) for photo in photos]
        return self.best(self.read(query), summaries, texts, len(photos))

    def read(self, text: str) -> Query:
        """On first use, this downloads the text encoder."""
        return Query(_stems(text), self._encode(encode(text).decode()) if self.tower else None)

    def best(
        self, query: Query, summaries: np.ndarray, texts: Sequence[str], top: int
    ) -> list[tuple[int, float]]:
        """The `top` places and their scores. `summaries` (N, S) may be in any type and on any scales."""
        places, scores = np.arange(len(texts)), np.zeros(len(texts), np.float32)
        if query.like is not None:
            is_alone = query.vector is None and not query.words
            scores = _cosines(summaries, _unit(query.like) * (1 if is_alone else LIKENESS_WEIGHT))
        if query.vector is not None:
            scores = scores + _cosines(summaries, query.vector)
            places = np.argsort(-scores, kind="stable")[: max(SHORTLIST, top)]
            scores = scores[places] - HUB_CORRECTION * self._hubness(summaries[places])
        if query.words:
            shares = np.array([len(query.words & _stems(texts[place])) for place in places.tolist()]) / len(
                query.words
            )
            scores = scores + shares * (1 if query.vector is None else WORDS_WEIGHT)
            if query.vector is None:
                places, scores = places[shares > 0], scores[shares > 0]
        elif query.vector is None and query.like is None:
            return []
        order = np.argsort(-scores, kind="stable")[:top]
        return list(zip(places[order].tolist(), scores[order].tolist(), strict=True))

    def _hubness(self, summaries: np.ndarray) -> np.ndarray:
        """Some photos are near every text, and lose part of that lead."""
        parts = []
        for start in range(0, len(summaries), _ROWS_AT_A_TIME):
            cosines = _unit(summaries[start : start + _ROWS_AT_A_TIME]) @ self._typical_queries.T
            parts.append(np.partition(cosines, -NEIGHBOURS)[:, -NEIGHBOURS:].mean(1))
        return np.concatenate(parts)

    @cached_property
    def _typical_queries(self) -> np.ndarray:
        assert self.tower
        return _unit(np.load(typical_queries_file(self.tower)))

    @cached_property
    def _encode(self) -> "OnnxTextEncoder":
        from captioner.runtime.text_encoder import OnnxTextEncoder

        assert self.tower
        return OnnxTextEncoder(self.tower)


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = np.asarray(vectors, np.float32)
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def _cosines(summaries: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """A few rows at a time, so that they are floats only in the core's cache."""
    cosines = np.empty(len(summaries), np.float32)
    for start in range(0, len(summaries), _ROWS_AT_A_TIME):
        rows = summaries[start : start + _ROWS_AT_A_TIME].astype(np.float32)
        cosines[start : start + len(rows)] = np.vecdot(rows, vector) / np.sqrt(np.vecdot(rows, rows) + 1e-24)
    return cosines


def _stems(text: str) -> frozenset[str]:
    """Crude, but alike for "horse" and "horses", and for "ride" and "riding"."""
    words = set(re.findall(r"\w+", text.casefold())) - _FILLERS
    return frozenset(
        re.sub(r"(?<=..)(ing|ies|es|e|y|(?<!s)s)$", "", _SINGULARS.get(each, each)) for each in words
    )
