"""A stand-in model that reads real photos, and whose caption follows from their pixels.

Run as a script, it is the `captioner` command.
"""

import os
import sys

import numpy as np

from captioner.cli import main
from captioner.errors import PhotoError
from captioner.images import load_pixels
from captioner.library import folder
from captioner.results import Caption


def make_caption(text, unsure=False, alternatives=(), context=(1,), keywords=()):
    words = text.rstrip(".").split()
    return Caption(
        text=text,
        words=words,
        probabilities=[0.5] * len(words),
        confidence=0.625,
        unsure=unsure,
        attention=np.full((len(words), 2, 2), 0.25),
        context=np.array(context, np.float32),
        alternatives=tuple(make_caption(other) for other in alternatives),
        keywords=list(keywords),
    )


class FakeModel:
    """Names the red level of the first pixel, and is unsure of black. Only that level makes another scene."""

    has_attention = True
    digest = "fake"
    keywords = ("café",)

    def __init__(self):
        self.seen = []

    def caption(self, photo, options):
        self.seen.append(os.path.basename(photo))  # noqa: PTH119
        red = load_pixels(photo, 4)[0, 0, 0]
        others = [f"Choice {rank}." for rank in range(2, options.n_best + 1)]
        text = f"{options.prefix or 'A café'} {red}."
        return make_caption(
            text, bool(red == 0), others, np.arange(256) == red, [*self.keywords, f"red {red}"]
        )

    def try_many(self, photos, options):
        for photo in photos:
            try:
                yield self.caption(photo, options)
            except PhotoError as error:
                yield error


if __name__ == "__main__":
    folder.load = lambda *_: FakeModel()
    sys.exit(main())
