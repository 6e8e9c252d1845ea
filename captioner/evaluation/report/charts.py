"""The report's two figures, as SVG: BLEU against reference length, and the map of context vectors."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from html import escape

import numpy as np

from captioner.evaluation.metrics.uncertainty import intervals
from captioner.evaluation.report.tables import photos
from captioner.evaluation.scoring import Scoring

BANDS = 7
PHOTOS_IN_BAND = 30
WIDTH, HEIGHT, MARGIN = 1000, 340, 56
MAP_HEIGHT, TILE = 700, 50


def length_bands(lengths: np.ndarray) -> list[np.ndarray]:
    """Rows in about equally many to a band, from the shortest to the longest; equal lengths stay together."""
    count = min(BANDS, max(1, len(lengths) // PHOTOS_IN_BAND))
    band = np.searchsorted(np.quantile(lengths, np.arange(1, count) / count), lengths)
    return [np.flatnonzero(band == number) for number in np.unique(band)]


def _text(x: float, y: float, content: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(content)}</text>'


def length_chart(scoring: Scoring) -> str:
    lengths = np.array([sum(map(len, group)) / len(group) for group in scoring.scorer.references])
    bands = length_bands(lengths)
    series = []
    for measures in scoring.measures:
        parts = [measures[0].of(rows.tolist()) for rows in bands]
        key = measures[0].keys.index("Bleu_4")
        values = [(part.values()[key], intervals(part, scoring.seed)[key]) for part in parts]
        series.append(100 * np.array([[value, *(bounds or [value, value])] for value, bounds in values]))
    top = 10 * max(1, math.ceil(np.max(series) / 10))
    floor = HEIGHT - MARGIN - 10
    across = MARGIN + (np.arange(len(bands)) + 0.5) * (WIDTH - MARGIN) / len(bands)

    def height(score: float) -> float:
        return floor - score / top * (floor - 34)

    shapes = [_text(0, 14, "BLEU-4", "start")]
    for score in range(0, top + 1, 10):
        shapes.append(f'<path class="grid" d="M{MARGIN} {height(score):.0f}H{WIDTH}"/>')
        shapes.append(_text(MARGIN - 10, height(score) + 5, str(score), "end"))
    for x, rows in zip(across, bands, strict=True):
        ends = dict.fromkeys(f"{length:.1f}" for length in (lengths[rows].min(), lengths[rows].max()))
        shapes.append(_text(x, floor + 24, " to ".join(ends)))
        shapes.append(_text(x, floor + 44, photos(len(rows))))
    for number, (system, points) in enumerate(zip(scoring.systems, series, strict=True)):
        places = across + 10 * number
        line = " ".join(f"{x:.0f},{height(y):.0f}" for x, y in zip(places, points[:, 0], strict=True))
        shapes.append(f'<g class="series{number}"><polyline points="{line}"/>')
        shapes.append(_text(WIDTH - 300 * (len(series) - 1 - number), 14, f"● {system.name:.36}", "end"))
        for x, (value, low, high) in zip(places, points, strict=True):
            shapes.append(f'<path d="M{x:.0f} {height(low):.0f}V{height(high):.0f}"/>')
            shapes.append(
                f'<circle cx="{x:.0f}" cy="{height(value):.0f}" r="5"><title>{value:.1f}</title></circle>'
            )
        shapes.append("</g>")
    label = "BLEU-4 against the mean length of the references"
    return f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" aria-label="{label}">{"".join(shapes)}</svg>'


def principal_plane(vectors: np.ndarray) -> tuple[np.ndarray, float]:
    """Each vector's place on the first two principal components, and the share of variance that they hold."""
    centred = vectors - vectors.mean(axis=0)
    _, spreads, axes = np.linalg.svd(centred[:: len(centred) // 1000 + 1], full_matrices=False)
    places = np.zeros((len(vectors), 2))
    places[:, : len(axes[:2])] = centred @ axes[:2].T
    return places, float((spreads[:2] ** 2).sum() / ((spreads**2).sum() or 1))


def context_map(places: np.ndarray, labels: Sequence[str], thumbnail: Callable[[int], str | None]) -> str:
    """A grid of tiles. Each shows the photo nearest its middle, and counts the others that fall in it."""
    room = np.array([WIDTH, MAP_HEIGHT]) - TILE
    points = TILE / 2 + (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9) * room
    tiles = (points // TILE).astype(int)
    farthest_first = np.argsort(-np.linalg.norm(points - (tiles + 0.5) * TILE, axis=1))
    shown = {tuple(tiles[row]): int(row) for row in farthest_first}
    counts = Counter(map(tuple, tiles))
    shapes = []
    for (column, line), row in shown.items():
        x, y, others = column * TILE + 1, line * TILE + 1, counts[column, line] - 1
        if picture := thumbnail(row):
            place = f'x="{x}" y="{y}" width="{TILE - 2}" height="{TILE - 2}"'
            shapes.append(f'<image {place} href="{picture}"><title>{escape(labels[row])}</title></image>')
        if others:
            shapes.append(f'<g class="more">{_text(x + TILE - 5, y + TILE - 6, f"+{others}", "end")}</g>')
    label = "Photos placed by the first two principal components of their context vectors"
    return f'<svg class="map" viewBox="0 0 {WIDTH} {MAP_HEIGHT}" aria-label="{label}">{"".join(shapes)}</svg>'
