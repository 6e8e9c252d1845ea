"""How well photos match a query."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from captioner.errors import UsageError
from captioner.model.checkpoint import BUNDLED, StoredEncoder, load_checkpoint
from captioner.model.pretrained import Pretrained, find_pretrained

if TYPE_CHECKING:
    from captioner.runtime.text_encoder import OnnxTextEncoder


class Described(NamedTuple):
    summary: np.ndarray | None
    """`Caption.context`"""
    text: str = ""
    keywords: Sequence[str] = ()


def text_tower_of(encoder: StoredEncoder) -> Pretrained | None:
    """None also for a fine-tuned encoder, whose summaries have left the tower's space."""
    return None if encoder.weights else find_pretrained(encoder.config.repository or "")


class Ranker:
    """Ranks photos that one model has described. Threads may share it."""

    def __init__(self, model: str | os.PathLike[str] | None = None) -> None:
        name = BUNDLED[0] if model is None else model
        is_foreign = os.fspath(name).startswith("hf:")
        self.tower = None if is_foreign else text_tower_of(load_checkpoint(name).encoder)

    @cached_property
    def _encode(self) -> "OnnxTextEncoder":
        from captioner.runtime.text_encoder import OnnxTextEncoder

        assert self.tower
        return OnnxTextEncoder(self.tower)

    def rank(self, query: str, photos: Sequence[Described]) -> list[tuple[int, float]]:
        """Places in `photos` with their scores, best first.

        A model without a text tower gives only the photos whose text or keywords hold a word of the query.
        """
        if not (wanted := _words(query)):
            raise UsageError("the query is empty; give some words, such as: a fox in the snow")
        if self.tower and photos:
            summaries = np.array([photo.summary for photo in photos], np.float32)
            scores = dict(
                enumerate((summaries @ self._encode(query) / np.linalg.norm(summaries, axis=1)).tolist())
            )
        else:
            held = (wanted & _words(" ".join([photo.text, *photo.keywords])) for photo in photos)
            scores = {place: len(words) / len(wanted) for place, words in enumerate(held) if words}
        return sorted(scores.items(), key=lambda pair: -pair[1])


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
