"""CIDEr-D (Vedantam et al. 2015), as COCO's scorer computes it."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from captioner.evaluation.metrics.ngrams import (
    ORDERS,
    PHOTOS_AT_ONCE,
    Counts,
    Tokens,
    count,
    find,
    lengths,
    overlaps,
    owners,
)
from captioner.io.parallel import batches

LENGTH_SIGMA = 6.0


class Cider:
    """Weighs each n-gram by how few of the corpus's photos have it in a reference."""

    def __init__(self, corpus: Iterable[Sequence[Tokens]]) -> None:
        photos = 0
        seen = [[np.empty(0, np.uint64)] for _ in range(ORDERS)]
        for batch in batches(corpus, PHOTOS_AT_ONCE):
            photos += len(batch)
            for keys, counts in zip(
                seen, count(list(chain.from_iterable(batch)), owners(batch)), strict=True
            ):
                keys.append(counts.key)
        self._log_photos = np.log(max(photos, 1))
        self._frequencies = []
        while seen:
            distinct, times = np.unique(np.concatenate(seen.pop(0)), return_counts=True)
            # An n-gram of one photo weighs the same as one of none, and most are such.
            self._frequencies.append((distinct[times > 1], np.log(times[times > 1])))

    def _weights(self, order: int, counts: Counts) -> np.ndarray:
        keys, log_frequency = self._frequencies[order]
        rarity = np.full(len(counts.key), self._log_photos)
        known, rows = find(keys, counts.key)
        rarity[rows] -= log_frequency[known]
        return counts.times * rarity

    def score(self, candidates: Sequence[Tokens], references: Sequence[Sequence[Tokens]]) -> np.ndarray:
        """From 0 to 10, for each candidate against its own references."""
        photo = owners(references)
        flat = list(chain.from_iterable(references))
        similarity = np.zeros(len(flat))
        for order, (ours, theirs, our_rows, their_rows) in enumerate(overlaps(candidates, references)):
            our_weights, their_weights = self._weights(order, ours), self._weights(order, theirs)
            shared = np.minimum(our_weights[our_rows], their_weights[their_rows]) * their_weights[their_rows]
            norms = np.sqrt(
                np.bincount(ours.group, our_weights**2, len(candidates))[photo]
                * np.bincount(theirs.group, their_weights**2, len(flat))
            )
            similarity += np.bincount(theirs.group[their_rows], shared, len(flat)) / np.where(norms, norms, 1)
        # The original measures length in bigrams, which differs only for an empty caption.
        gap = np.maximum(lengths(candidates), 1)[photo] - np.maximum(lengths(flat), 1)
        similarity *= np.exp(-(gap**2) / (2 * LENGTH_SIGMA**2))
        return 10 * np.bincount(photo, similarity, len(candidates)) / (ORDERS * lengths(references))
