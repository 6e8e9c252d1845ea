"""Where everything goes in the report's two figures. `templates/charts.html` draws them."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from captioner.evaluation.metrics.uncertainty import Measure, intervals
from captioner.evaluation.report.photos import thumbnail
from captioner.evaluation.report.tables import photos
from captioner.evaluation.scoring import Scoring

BANDS = 7
PHOTOS_IN_BAND = 30
WIDTH, HEIGHT, MARGIN = 1000, 340, 56
MAP_HEIGHT, TILE = 700, 50


class Band(NamedTuple):
    x: int
    lengths: str
    photos: str


class Point(NamedTuple):
    score: float
    x: int
    y: int
    low: int
    high: int


@dataclass(frozen=True)
class LengthChart:
    grid: dict[int, int]
    """The height of each round score."""
    bands: list[Band]
    series: list[tuple[str, list[Point]]]
    width: int = WIDTH
    height: int = HEIGHT
    left: int = MARGIN


class Tile(NamedTuple):
    x: int
    y: int
    picture: str | None
    label: str
    others: int


@dataclass(frozen=True)
class ContextMap:
    tiles: list[Tile]
    share: float
    """Of the variance, which the two directions hold."""
    width: int = WIDTH
    height: int = MAP_HEIGHT
    side: int = TILE


def length_bands(lengths: np.ndarray) -> list[np.ndarray]:
    """Rows in about equally many to a band, from the shortest to the longest; equal lengths stay together."""
    count = min(BANDS, max(1, len(lengths) // PHOTOS_IN_BAND))
    band = np.searchsorted(np.quantile(lengths, np.arange(1, count) / count), lengths)
    return [np.flatnonzero(band == number) for number in np.unique(band)]


def _bleu_with_interval(measure: Measure, seed: int) -> list[float]:
    key = measure.keys.index("Bleu_4")
    value = measure.values()[key]
    return [value, *(intervals(measure, seed)[key] or [value, value])]


def length_chart(scoring: Scoring) -> LengthChart:
    lengths = np.array([sum(map(len, group)) / len(group) for group in scoring.scorer.references])
    bands = length_bands(lengths)
    scores = 100 * np.array(  # (systems, bands, 3)
        [
            [_bleu_with_interval(measures[0].of(rows.tolist()), scoring.seed) for rows in bands]
            for measures in scoring.measures
        ]
    )
    top = 10 * max(1, math.ceil(scores.max() / 10))
    floor = HEIGHT - MARGIN - 10
    across = [round(MARGIN + (i + 0.5) * (WIDTH - MARGIN) / len(bands)) for i in range(len(bands))]

    def height(score: float) -> int:
        return round(floor - score / top * (floor - 34))

    def band(x: int, rows: np.ndarray) -> Band:
        ends = dict.fromkeys(f"{length:.1f}" for length in (lengths[rows].min(), lengths[rows].max()))
        return Band(x, " to ".join(ends), photos(len(rows)))

    def points(number: int) -> list[Point]:
        places = (x + 10 * number for x in across)  # so that two systems' intervals do not hide each other
        return [Point(one[0], x, *map(height, one)) for x, one in zip(places, scores[number], strict=True)]

    return LengthChart(
        grid={score: height(score) for score in range(0, top + 1, 10)},
        bands=list(map(band, across, bands)),
        series=[(system.name, points(number)) for number, system in enumerate(scoring.systems)],
    )


def principal_plane(vectors: np.ndarray) -> tuple[np.ndarray, float]:
    """Each vector's place on the first two principal components, and the share of variance that they hold."""
    centred = vectors - vectors.mean(axis=0)
    _, spreads, axes = np.linalg.svd(centred[:: len(centred) // 1000 + 1], full_matrices=False)
    places = np.zeros((len(vectors), 2))
    places[:, : len(axes[:2])] = centred @ axes[:2].T
    return places, float((spreads[:2] ** 2).sum() / ((spreads**2).sum() or 1))


def context_map(scoring: Scoring) -> ContextMap | None:
    """A grid of tiles. Each shows the photo nearest its middle, and counts the others that fall in it."""
    system = next((system for system in scoring.systems if system.has_context), None)
    if system is None:
        return None
    places, share = principal_plane(np.stack([system.captions[one].context for one in scoring.examples]))
    room = np.array([WIDTH, MAP_HEIGHT]) - TILE
    points = TILE / 2 + (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9) * room
    cells = (points // TILE).astype(int)
    farthest_first = np.argsort(-np.linalg.norm(points - (cells + 0.5) * TILE, axis=1))
    shown = {tuple(cells[row]): int(row) for row in farthest_first}
    counts = Counter(map(tuple, cells))
    tiles = []
    for (column, line), row in shown.items():
        example = scoring.examples[row]
        picture, label = thumbnail(example, 2 * TILE), f"{example.name}: {system.texts[example]}"
        tiles.append(Tile(column * TILE, line * TILE, picture, label, counts[column, line] - 1))
    return ContextMap(tiles, share)
