"""Counting and matching n-grams in bulk, for BLEU and CIDEr.

An n-gram is a 64-bit hash, so that NumPy can sort and join them. Among the ten million n-grams of COCO,
the chance that any two collide is about three in a million.
"""

import hashlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

Tokens = Sequence[str]

ORDERS = 4
PHOTOS_AT_ONCE = 1000
"""So few sort within the processor's cache, which keeps time linear."""
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Counts(NamedTuple):
    """One row for each distinct n-gram of each group of sentences."""

    group: np.ndarray
    key: np.ndarray
    times: np.ndarray


class Overlap(NamedTuple):
    """The n-grams of one order, and the pairs of rows where a reference and its candidate share one."""

    candidates: Counts
    references: Counts
    candidate_rows: np.ndarray
    reference_rows: np.ndarray


def lengths(sequences: Sequence[Sequence[object]]) -> np.ndarray:
    return np.fromiter(map(len, sequences), np.int64, len(sequences))


def owners(sequences: Sequence[Sequence[object]]) -> np.ndarray:
    """For each item of the flattened sequences, the index of the one that it came from."""
    return np.repeat(np.arange(len(sequences)), lengths(sequences))


def find(ordered: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `ordered` and of `keys` that are equal."""
    rows = np.searchsorted(ordered, keys)
    inside = np.flatnonzero(rows < len(ordered))
    found = inside[ordered[rows[inside]] == keys[inside]]
    return rows[found], found


@lru_cache(maxsize=1 << 16)
def _word_key(word: str) -> int:
    # Python's own hash changes between runs, and would change the order of sums and so their last digits.
    return int.from_bytes(hashlib.blake2b(word.encode(errors="surrogatepass"), digest_size=8).digest())


def _slots(key: np.ndarray, group: np.ndarray) -> np.ndarray:
    return key + group.astype(np.uint64)


def count(sentences: Sequence[Tokens], groups: np.ndarray | None = None) -> Iterator[Counts]:
    """Each order's counts in turn, for each sentence or for each of the `groups` that they belong to."""
    words = np.fromiter(map(_word_key, chain.from_iterable(sentences)), np.uint64)
    sentence = owners(sentences)
    group = sentence if groups is None else groups[sentence]
    keys = words
    for extra in range(ORDERS):
        if extra:
            keys = (keys[:-1] ^ (keys[:-1] >> np.uint64(29))) * _ODD + words[extra:]
        starts = np.flatnonzero(sentence[: len(keys)] == sentence[extra:])
        slots = _slots(keys[starts], group[starts])
        _, first, times = np.unique(slots, return_index=True, return_counts=True)
        yield Counts(group[starts[first]], keys[starts[first]], times)


def overlaps(candidates: Sequence[Tokens], references: Sequence[Sequence[Tokens]]) -> Iterator[Overlap]:
    """Each order in turn. The references' groups number them as one flat list."""
    photo = owners(references)
    for ours, theirs in zip(count(candidates), count(list(chain.from_iterable(references))), strict=True):
        rows = find(_slots(ours.key, ours.group), _slots(theirs.key, photo[theirs.group]))
        yield Overlap(ours, theirs, *rows)
