"""A model whose right answers are known: it names a photo's top left colour and looks at red."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from captioner.decoding.options import Options
from captioner.errors import PhotoError
from captioner.images import load_pixels
from captioner.results import Caption

COLOURS = {"green": (0, 128, 0), "blue": (0, 0, 255), "white": (255, 255, 255), "black": (0, 0, 0)}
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

    def caption(self, photo, options=Options()):  # noqa: B008
        corner = load_pixels(photo, 7)[0, 0].astype(int)
        colour = min(COLOURS, key=lambda name: np.abs(corner - COLOURS[name]).sum())
        best, *others = (
            self.explain(photo, f"{options.prefix} a red ball on the {colour} {ending}")
            for ending in ENDINGS[: options.n_best]
        )
        return replace(best, alternatives=tuple(others))

    def explain(self, photo, sentence):
        pixels = load_pixels(photo, 70).astype(float)
        red = (pixels[..., 0] - pixels[..., 1:].max(-1) > 100).reshape(14, 5, 14, 5).sum((1, 3)) + 1e-3
        words = sentence.lower().rstrip(".").split()
        maps = np.stack([red if word in ("red", "ball") else (red < 1) + 1e-3 for word in words])
        return Caption(
            text=" ".join(words).capitalize() + ".",
            words=words,
            probabilities=[PROBABILITIES.get(word, 0.0) for word in words],
            confidence=0.75,
            unsure=bool(np.ptp(pixels) == 0),
            attention=maps / maps.sum((1, 2), keepdims=True) if self.has_attention else None,
            context=np.zeros(4),
        )

    def try_many(self, photos, options):
        for photo in photos:
            try:
                yield self.caption(photo, options)
            except PhotoError as error:
                yield error


def ball_photo(path, colour="green"):
    """A wide photo with an off-centre ball, stored on its side as a phone would."""
    upright = Image.new("RGB", (900, 300), COLOURS[colour])
    ImageDraw.Draw(upright).circle((BALL[0] * 900, BALL[1] * 300), 35, "red")
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90, expand=True).save(path, exif=exif)
    return path
