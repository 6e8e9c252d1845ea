"""The names of things, places and media that a decoder can copy without ever having been trained on them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from captioner.model.pieces import split_pieces, uncapitalized

RANKED = 32
"""How many of its likeliest names a model gives for a photo."""
OFFERED = 8
"""How many of those its decoder may copy."""
MOST_WORDS = 3


class Name(NamedTuple):
    singular: str
    plural: str
    """Either may be empty, as for "rice" and "scissors"."""
    kind: int
    """The number of the more general name, such as "bird" for "flamingo". -1 for the most general."""

    @property
    def usual(self) -> str:
        return self.singular or self.plural


class Ranking(NamedTuple):
    """Photos' likeliest names, best first. The last axis is empty for a model without names."""

    names: np.ndarray
    chances: np.ndarray

    @classmethod
    def empty(cls, photos: int) -> "Ranking":
        return cls(np.empty((photos, 0), np.int64), np.empty((photos, 0), np.float32))

    def of(self, photo: int) -> "Ranking":
        return Ranking(self.names[photo], self.chances[photo])


@dataclass(frozen=True)
class Names:
    entries: Sequence[Name] = ()

    def __len__(self) -> int:
        return len(self.entries)

    @cached_property
    def forms(self) -> list[str]:
        """Each name's singular, and then its plural."""
        return [form for name in self.entries for form in name[:2]]

    def offered(self, ranking: Ranking) -> list[str]:
        """The forms that the decoder may copy for one photo, in the order of their tokens."""
        return [form for name in ranking.names[:OFFERED] for form in self.entries[name][:2]]

    def lineage(self, number: int) -> Iterator[Name]:
        """A name, its kind, that kind's kind, and so on."""
        while number >= 0:
            yield self.entries[number]
            number = self.entries[number].kind

    def to_json(self) -> str:
        return json.dumps(self.entries, separators=(",", ":")).replace("],[", "],\n[")

    @classmethod
    def from_json(cls, text: str | bytes) -> "Names":
        return cls(list(map(Name._make, json.loads(text))))


def mentioned(caption: str) -> set[str]:
    """The caption's phrases that are short enough to be a name."""
    words = split_pieces(caption)
    words[:1] = map(uncapitalized, words[:1])
    sizes = range(1, MOST_WORDS + 1)
    return {" ".join(words[start : start + size]) for start in range(len(words)) for size in sizes}
