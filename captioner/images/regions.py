"""A rectangle of a photo: its pixels, and maps of it set in place on the whole photo."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from captioner.errors import UsageError
from captioner.images.loading import Photo, load_pixels, open_photo

MOST_CELLS = 112  # a side, in a map of the whole photo


class Region(NamedTuple):
    """Fractions of the upright frame."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def of(cls, edges: Sequence[float]) -> "Region":
        try:
            region = cls(*map(float, edges))
        except (TypeError, ValueError) as error:
            raise UsageError(f"region must be (left, top, right, bottom), not {edges!r}") from error
        if not (0 <= region.left < region.right <= 1 and 0 <= region.top < region.bottom <= 1):
            raise UsageError(
                "region must be fractions of the photo from 0 to 1, with left < right and top < bottom,"
                f" not {tuple(edges)}"
            )
        return region

    def pixels(self, photo: Photo, size: int) -> np.ndarray:
        """As `load_pixels` gives them for a file that holds the region alone."""
        share = max(min(self.right - self.left, self.bottom - self.top), 1e-6)
        image = open_photo(photo, math.ceil(size / share))
        left, right = _span(self.left, self.right, image.width)
        top, bottom = _span(self.top, self.bottom, image.height)
        return load_pixels(image.crop((left, top, right, bottom)), size)

    def placed(self, maps: np.ndarray) -> np.ndarray:
        """Maps of the region (words, rows, columns) as maps of the photo, on a grid fine enough for them."""
        down = _overlaps(self.top, self.bottom, maps.shape[1])
        across = _overlaps(self.left, self.right, maps.shape[2])
        return (down @ maps @ across.T).astype(maps.dtype)


def _span(start: float, end: float, pixels: int) -> tuple[int, int]:
    first = min(round(start * pixels), pixels - 1)
    return first, max(round(end * pixels), first + 1)


def _overlaps(start: float, end: float, cells: int) -> np.ndarray:
    """(the photo's cells, the region's cells): the share of each of the latter that lies in each former."""
    count = round(min(cells / (end - start), MOST_CELLS))
    # In units of the region's cells, where the arithmetic is sound however thin the region is.
    edges = (np.linspace(0, 1, count + 1) - start) * cells / max(end - start, 1e-9)
    edges[[0, -1]] = 0, cells
    return np.diff((edges[:, None] - np.arange(cells)).clip(0, 1), axis=0)
