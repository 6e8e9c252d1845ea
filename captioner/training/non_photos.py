"""Drawn examples of what is not a photo: blank frames, noise, pages of text and screenshots."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

Random = np.random.Generator
Draw = Callable[[Random], Image.Image]


def _colour(random: Random, low: int = 0, high: int = 256) -> tuple[int, ...]:
    red, green, blue = random.integers(low, high, 3).tolist()
    return (red, green, blue) if random.random() < 0.5 else (red, red, red)


def _grainy(pixels: np.ndarray, deviation: float, random: Random) -> Image.Image:
    grain = random.standard_normal((*pixels.shape[:2], random.choice([1, 3])), np.float32)
    return Image.fromarray((pixels + deviation * grain).clip(0, 255).astype(np.uint8))


def _blank(random: Random) -> Image.Image:
    first = _colour(random, *[(0, 12), (245, 256), (0, 256)][random.integers(3)])
    last = first if random.random() < 0.7 else _colour(random)
    ramp = np.linspace(first, last, 240)[None].repeat(240, 0)
    return _grainy(np.rot90(ramp, int(random.integers(4))), random.choice([0, 0, 1, 4]), random)


def _noise(random: Random) -> Image.Image:
    side = random.choice([32, 100, 224, 400, 800])
    ground = np.full((side, side, 3), _colour(random, 60, 200) if random.random() < 0.4 else 128)
    return _grainy(ground, random.uniform(15, 110), random)


def _writer(
    canvas: Image.Image, random: Random
) -> Callable[[tuple[int, int, int, int], int, tuple[int, ...]], None]:
    pen = ImageDraw.Draw(canvas)
    letters = list("eeeettaaooiinnsshrdlcumwfgypbvkTSA012.,       ")

    def write(box: tuple[int, int, int, int], size: int, ink: tuple[int, ...]) -> None:
        font, ragged = ImageFont.load_default(size), random.choice([0.2, 0.9])
        for top in range(box[1], box[3] - size, round(size * random.uniform(1.3, 2.2))):
            length = round(
                (box[2] - box[0]) / size * 2 * random.uniform(ragged, 1) * (random.random() > 0.12)
            )
            pen.text((box[0], top), "".join(random.choice(letters, max(length, 0))), ink, font)

    return write


def _page(random: Random) -> Image.Image:
    width, height = int(random.integers(350, 600)), int(random.integers(250, 750))
    paper = _colour(random, 200)
    page = Image.new("RGB", (width, height), paper)
    margin, size = int(random.integers(5, 60)), int(random.choice([8, 9, 11, 14, 20, 30]))
    _writer(page, random)((margin, margin, width - margin, height - margin), size, _colour(random, 0, 70))
    page = page.rotate(random.normal(0, 1), Image.Resampling.BILINEAR, fillcolor=paper)
    page = page.filter(ImageFilter.GaussianBlur(random.uniform(0, 0.7)))
    shading = np.linspace(1, random.choice([1, 1, 0.7]), width)[:, None]
    return _grainy(np.asarray(page) * shading, random.uniform(0, 6), random)


def _screenshot(random: Random) -> Image.Image:
    width, height = [(800, 500), (720, 540), (340, 700)][random.integers(3)]
    ground, ink = ((230, 256), (0, 90)) if random.random() < 0.6 else ((0, 50), (150, 256))
    screen = Image.new("RGB", (width, height), _colour(random, *ground))
    pen, write = ImageDraw.Draw(screen), _writer(screen, random)
    bar, side = int(random.integers(15, 60)), int(random.choice([0, width // 5]))
    panes = [(0, 0, width, bar), (0, bar, side, height)]
    edges = np.sort(random.integers(bar, height, random.integers(1, 6))).tolist()
    panes += [
        (side + 10, top + 4, width - 10, end)
        for top, end in zip([bar, *edges], [*edges, height], strict=True)
    ]
    for left, top, right, bottom in panes:
        if bottom > top:
            fill = _colour(random) if random.random() < 0.2 else _colour(random, *ground)
            pen.rounded_rectangle(
                (left, top, right, bottom), int(random.integers(8)), fill, _colour(random, 100, 220)
            )
            write(
                (left + 8, top + 5, right, bottom), int(random.choice([8, 10, 12, 18])), _colour(random, *ink)
            )
    for _ in range(random.integers(8)):  # buttons and icons
        left, top = int(random.integers(width)), int(random.integers(height))
        pen.rounded_rectangle((left, top, left + random.choice([18, 70]), top + 18), 5, _colour(random))
    return screen


EMPTY_KINDS = (_blank, _noise)
KINDS = (*EMPTY_KINDS, _page, _screenshot)
