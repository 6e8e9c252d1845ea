"""A model whose right answers are known: it names a photo's top left colour and looks at red."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from captioner.decoding.options import Options
from captioner.images import load_pixels
from captioner.images.regions import Region
from captioner.results import Caption

COLOURS = {"green": (0, 128, 0), "blue": (0, 0, 255), "white": (255, 255, 255), "black": (0, 0, 0)}
CONFIDENCES = {"green": 0.75, "blue": 0.5, "white": 0.875, "black": 0.25}
RUNNERS_UP = [-0.125, 0.0625, -0.1875, -0.25]
"""Added to the best's confidence. As with a real model, the search's order is not that of confidence."""
ENDINGS = ["ground", "floor", "table", "wall", "sheet"]
PROBABILITIES = dict.fromkeys(["a", "red", "ball", "on", *COLOURS, *ENDINGS], 0.8) | {
    "the": 0.3,
    "cat": 0.001,
}
BALL = (0.8, 0.25)
"""Where the ball is in the upright photo, as shares of its width and height."""


class BallCaptioner:
    def __init__(self, name, has_attention=True):
        self.name = name
        self.has_attention = has_attention

    def caption(self, photo, options=Options(), *, region=None):  # noqa: B008
        pixels = _pixels(photo, region)
        sentences = [
            f"{options.prefix} a red ball on the {_colour(pixels)} {ending}"
            for ending in ENDINGS[: options.n_best]
        ]
        best, *others = (self._describe(pixels, sentence, region) for sentence in sentences)
        others = [
            replace(other, confidence=best.confidence + RUNNERS_UP[rank]) for rank, other in enumerate(others)
        ]
        return replace(best, alternatives=tuple(others))

    def explain(self, photo, sentence, *, region=None):
        return self._describe(_pixels(photo, region), sentence, region)

    def _describe(self, pixels, sentence, region):
        red = (pixels[..., 0] - pixels[..., 1:].max(-1) > 100).reshape(14, 5, 14, 5).sum((1, 3)) + 1e-3
        words = sentence.lower().rstrip(".").split()
        looks = {"red": red, "ball": red, "on": np.pad(np.ones((2, 2)), (0, 12)) + 1e-3}
        maps = np.stack([looks.get(word, (red < 1) + 1e-3) for word in words])
        maps /= maps.sum((1, 2), keepdims=True)
        maps = Region.of(region).placed(maps) if region else maps
        return Caption(
            text=" ".join(words).capitalize() + ".",
            words=words,
            probabilities=[PROBABILITIES.get(word, 0.0) for word in words],
            confidence=CONFIDENCES[_colour(pixels)],
            unsure=bool(np.ptp(pixels) == 0),
            attention=maps if self.has_attention else None,
            context=pixels[0, 0],
            keywords=["toy", _colour(pixels)],
        )

    def try_batch(self, photos, options):
        return [self.caption(photo, options) for photo in photos]


def _pixels(photo, region):
    return (Region.of(region).pixels(photo, 70) if region else load_pixels(photo, 70)).astype(float)


def _colour(pixels):
    return min(COLOURS, key=lambda name: np.abs(pixels[0, 0] - COLOURS[name]).sum())


def ball_photo(path, colour="green"):
    """A wide photo with an off-centre ball, stored on its side as a phone would."""
    upright = Image.new("RGB", (900, 300), COLOURS[colour])
    ImageDraw.Draw(upright).circle((BALL[0] * 900, BALL[1] * 300), 35, "red")
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90, expand=True).save(path, exif=exif)
    return path
