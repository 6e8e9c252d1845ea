"""How far a score would move on other photos of the same kind."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

RESAMPLES = 1000
_DRAWS_AT_ONCE = 500_000


@dataclass(frozen=True, eq=False)
class Measure:
    """Scores that depend on the photos only through a sum, so a resample costs one matrix product."""

    keys: tuple[str, ...]
    table: np.ndarray
    """A row of statistics for each photo."""
    reduce: Callable[[np.ndarray], np.ndarray]
    """(..., statistics) sums -> (..., keys) scores, which are NaN where they are undefined."""

    def values(self) -> np.ndarray:
        return self.reduce(self.table.sum(axis=0))

    def of(self, rows: Sequence[int]) -> "Measure":
        return replace(self, table=self.table[list(rows)])


def _draws(photos: int, below: int, seed: int) -> Iterator[np.ndarray]:
    """RESAMPLES rows of one random integer for each photo, a few rows at a time."""
    generator = np.random.default_rng(seed)
    step = _DRAWS_AT_ONCE // photos + 1
    for start in range(0, RESAMPLES, step):
        yield generator.integers(below, size=(min(step, RESAMPLES - start), photos))


def _resampled(measure: Measure, seed: int) -> np.ndarray:
    photos = len(measure.table)
    totals = [
        np.array([np.bincount(row, minlength=photos) for row in draws], float) @ measure.table
        for draws in _draws(photos, photos, seed)
    ]
    return measure.reduce(np.concatenate(totals))


def intervals(measure: Measure, seed: int, minus: Measure | None = None) -> list[list[float] | None]:
    """Each key's 95% percentile bootstrap interval, or that of its lead over `minus` on the same photos."""
    if len(measure.table) < 2:
        return [None] * len(measure.keys)
    samples = _resampled(measure, seed) - (_resampled(minus, seed) if minus else 0)
    defined = [column[~np.isnan(column)] for column in samples.T]
    return [np.percentile(column, (2.5, 97.5)).tolist() if len(column) else None for column in defined]


def p_values(first: Measure, second: Measure, seed: int) -> np.ndarray:
    """How often swapping the systems' captions at random gives as wide a gap (Riezler and Maxwell 2005)."""
    gaps = second.table - first.table
    moved = np.concatenate([swaps.astype(float) @ gaps for swaps in _draws(len(gaps), 2, seed)])
    shuffled = first.reduce(first.table.sum(axis=0) + moved) - first.reduce(second.table.sum(axis=0) - moved)
    observed = np.abs(first.values() - second.values())
    as_wide = ~(np.abs(shuffled) < observed - 1e-12)  # rounding must not make a tie look like a lead
    return np.where(np.isnan(observed), np.nan, (as_wide.sum(axis=0) + 1) / (RESAMPLES + 1))


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.nan)
