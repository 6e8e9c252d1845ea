"""Pieces of text to token numbers, and back.

A model with names has more tokens after its vocabulary's: one for each form that a photo is offered.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from captioner.model.english import article, plural
from captioner.model.pieces import (
    LOWER,
    caption_pieces,
    has_letters,
    starts_word,
    uncapitalized,
    unglued,
)

PAD, START, END, UNKNOWN = range(4)
SPECIAL = ("<pad>", "<start>", "<end>", "<unknown>")


class Aligned(NamedTuple):
    pieces: list[str]
    tokens: list[int]
    owners: list[int]
    """For each piece, the place of its token. A name's words share one."""


class Vocabulary:
    """A piece that is not known as it is spelled is looked up in any letter case."""

    def __init__(self, words: Sequence[str] = SPECIAL) -> None:
        self.words = list(words)
        self._exact = {word: token for token, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, piece: str) -> bool:
        return piece in self._exact

    def token(self, piece: str) -> int:
        return self._exact.get(piece) or self._loose.get(_loosely(piece), UNKNOWN)

    def encode(self, pieces: Sequence[str], offered: Sequence[str] = ()) -> Aligned:
        """The longest offered name wins. Punctuation and markers that the model lacks get no token."""
        names = {tuple(form.split()): len(self) + place for place, form in enumerate(offered) if form}
        firsts, longest = {name[0] for name in names}, max(map(len, names), default=0)
        spelled = list(pieces)
        if spelled and ((usual := uncapitalized(spelled[0])) in self or usual in firsts):
            spelled[0] = usual
        tokens: list[int] = []
        owners: list[int] = []
        while (place := len(owners)) < len(spelled):
            piece, length = spelled[place], 1
            token = self.token(piece)
            if piece in firsts:
                spans = (tuple(spelled[place : place + size]) for size in range(longest, 0, -1))
                if name := next((span for span in spans if span in names), None):
                    token, length = names[name], len(name)
                    # The article is chosen before the name, so it is always "a", and `decode` corrects it.
                    if place and spelled[place - 1] == "an" and "a" in self:
                        tokens[-1] = self.token("a")
            if token != UNKNOWN or has_letters(piece):
                tokens.append(self._as_offered(token, names))
            owners += [max(len(tokens) - 1, 0)] * length
        return Aligned(list(pieces), tokens, owners)

    def decode(self, tokens: Iterable[int], offered: Sequence[str] = (), *, english: bool = False) -> Aligned:
        """An article agrees with a copied name. In `english`, so does an "a" that was meant for a name."""
        found = Aligned([], list(map(int, tokens)), [])
        for place, token in enumerate(found.tokens):
            pieces = [self.words[token]] if token < len(self) else offered[token - len(self)].split()
            articles = [["a"], ["an"]] if token >= len(self) else [["a"]] if english and offered else []
            if pieces and found.pieces[-1:] in articles:
                found.pieces[-1] = article(pieces[0])
            found.pieces.extend(pieces)
            found.owners.extend([place] * len(pieces))
        return found

    @cached_property
    def widths(self) -> np.ndarray:
        """How many words each token adds to a caption."""
        return np.array([0, 0, 0, 1, *map(starts_word, self.words[len(SPECIAL) :])], np.int8)

    def extended(self, captions: Iterable[str], min_count: int) -> "Vocabulary":
        """These pieces, with their numbers kept, and then the new ones that occur often enough."""
        counts: Counter[str] = Counter()
        firsts: Counter[str] = Counter()
        for first, *others in map(caption_pieces, captions):
            (counts if first == LOWER else firsts)[first] += 1
            counts.update(others)
        for first, count in firsts.items():  # a first word's capital says nothing about it
            usual = uncapitalized(first)
            proper = (first in counts or first in self) and usual not in counts and usual not in self
            counts[first if proper else usual] += count
        new = [piece for piece, count in counts.items() if count >= min_count and piece not in self]
        return Vocabulary(self.words + sorted(new, key=lambda piece: (-counts[piece], piece)))

    @cached_property
    def _loose(self) -> dict[str, int]:
        known = list(enumerate(self.words))[len(SPECIAL) :]
        return {_loosely(word): token for token, word in reversed(known)}

    def _as_offered(self, token: int, names: dict[tuple[str, ...], int]) -> int:
        """A word that is also an offered name can only be copied."""
        return names.get((self.words[token],), token) if token < len(self) else token


def built_on(words: Iterable[str], texts: Sequence[str]) -> np.ndarray:
    """Which texts hold one of the words or its plural: for "man", also "men", "man's" and "man-made"."""
    stems = {form for word in map(_loosely, words) for form in (word, plural(word))}
    spellings = map(_loosely, texts)
    return np.array([bool(stems & {text, *re.split(r"['/_ -]", text)}) for text in spellings], bool)


def _loosely(piece: str) -> str:
    return unglued(piece).lower().replace("\u2019", "'")
