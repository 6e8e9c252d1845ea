"""Corpus BLEU (Papineni et al. 2002), with the constants of COCO's scorer."""

from collections.abc import Sequence

import numpy as np

from captioner.evaluation.metrics.ngrams import ORDERS, Tokens, lengths, overlaps

COLUMNS = 2 * ORDERS + 1


def bleu_statistics(candidates: Sequence[Tokens], references: Sequence[Sequence[Tokens]]) -> np.ndarray:
    """(photos, COLUMNS): each order's hits, each order's tries, and the nearest reference's length."""
    table = np.zeros((len(candidates), COLUMNS))
    for order, (ours, theirs, our_rows, their_rows) in enumerate(overlaps(candidates, references)):
        allowed = np.zeros_like(ours.times)
        np.maximum.at(allowed, our_rows, theirs.times[their_rows])
        table[:, order] = np.bincount(ours.group, np.minimum(ours.times, allowed), len(candidates))
        table[:, ORDERS + order] = np.maximum(lengths(candidates) - order, 0)
    table[:, -1] = [
        min((abs(len(reference) - len(candidate)), len(reference)) for reference in group)[1]
        for candidate, group in zip(candidates, references, strict=True)
    ]
    return table


def bleu(totals: np.ndarray) -> np.ndarray:
    """(..., ORDERS): BLEU-1 to 4, from statistics that have been summed over photos."""
    hits, tries, reference_length = totals[..., :ORDERS], totals[..., ORDERS:-1], totals[..., -1:]
    precision = np.cumprod((hits + 1e-15) / (tries + 1e-9), axis=-1) ** (1 / np.arange(1, ORDERS + 1))
    ratio = (tries[..., :1] + 1e-15) / (reference_length + 1e-9)
    return precision * np.exp(np.minimum(1 - 1 / ratio, 0))
