"""Attention as a figure for a paper: the photo, then a panel for each word, on white."""

import io
import math
import os
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps, PngImagePlugin

from captioner.errors import UsageError
from captioner.images import Photo, open_photo
from captioner.io.files import write_atomically
from captioner.io.paths import composed
from captioner.overlay import NO_ATTENTION, fit, heat_layer
from captioner.results import Caption

FORMATS = ("png", "pdf")
DOTS_PER_INCH = 300
MOST_COLUMNS = 6
# In points. The width is that of the text on a two-column page, so the type is printed at its own size.
WIDTH, GAP, LABEL_HEIGHT, BASELINE = 486.0, 4.0, 14.0, 10.0
WORD_SIZE, PROBABILITY_SIZE = 9.0, 7.0
INK, FAINT_INK = "#000000", "#595959"
_DOTS = DOTS_PER_INCH / 72
# RGBA for each strength, from clear yellow to red. It darkens all the way, so it survives a print in grey.
_PALETTE = np.linspace((255, 225, 0, 0), (215, 0, 25, 175), 256).round().astype(np.uint8).tobytes()


class _Picture(NamedTuple):
    image: Image.Image
    left: float
    top: float


class _Label(NamedTuple):
    text: str
    left: float
    baseline: float
    size: float
    colour: str


class _Page(NamedTuple):
    height: float
    pictures: list[_Picture]
    labels: list[_Label]


def save_figure(photo: Photo, caption: Caption, path: str | os.PathLike[str], *, columns: int = 0) -> None:
    """Write a .png or a .pdf. By default, the panels fill even rows of up to six."""
    format = Path(path).suffix.lower().removeprefix(".")
    if format not in FORMATS:
        raise UsageError(f"{path}: a figure's name must end in .png or .pdf")
    write_atomically(Path(path), figure(photo, caption, format, columns=columns))


def figure(photo: Photo, caption: Caption, format: str, *, columns: int = 0, comment: str = "") -> bytes:
    """The file's content. `comment` goes in its metadata."""
    if caption.attention is None:
        raise UsageError(NO_ATTENTION)
    if not 0 <= columns <= 2 * MOST_COLUMNS:
        raise UsageError(f"columns must be from 1 to {2 * MOST_COLUMNS}, not {columns}")
    count = 1 + len(caption.words)
    columns = columns or math.ceil(count / math.ceil(count / MOST_COLUMNS))
    side = (WIDTH + GAP) / columns - GAP
    image = open_photo(photo, round(side * _DOTS))
    # A panel is as wide as its column, unless that would make it over half as tall again.
    longest = side * min(max(image.height / image.width, 1), 1.5)
    plain = fit(image, round(longest * _DOTS))
    panels = [(plain, "(unsure)" if caption.unsure else "", "")] + [
        (_heat_map(plain, cells), composed(word), f"{probability:.2f}")
        for cells, word, probability in zip(
            caption.attention, caption.words, caption.probabilities, strict=True
        )
    ]
    row_height = plain.height / _DOTS + LABEL_HEIGHT + GAP
    page = _Page(math.ceil(count / columns) * row_height - GAP, [], [])
    for index, (picture, word, probability) in enumerate(panels):
        centre, top = index % columns * (side + GAP) + side / 2, index // columns * row_height
        page.pictures.append(_Picture(picture, centre - picture.width / _DOTS / 2, top))
        page.labels.extend(_labels(word, probability, centre, top + plain.height / _DOTS + BASELINE, side))
    return {"png": _png, "pdf": _pdf}[format](page, comment)


def _heat_map(image: Image.Image, attention: np.ndarray) -> Image.Image:
    """Over a pale grey photo, so that all colour is attention."""
    layer = heat_layer(attention, image.size)
    layer.putpalette(_PALETTE, "RGBA")
    pale = ImageOps.colorize(
        ImageOps.autocontrast(image.convert("L"), cutoff=1), "#606060", "#fafafa", "#c4c4c4"
    )
    return Image.alpha_composite(pale.convert("RGBA"), layer.convert("RGBA")).convert("RGB")


def _labels(word: str, probability: str, centre: float, baseline: float, room: float) -> list[_Label]:
    """Side by side under their panel, and smaller if the word is too long for it."""
    if lacking := [letter for letter in word if ord(letter) not in _font().face.charToGlyph]:
        raise UsageError(f"a figure's font has no {lacking[0]!r}; it has Latin, Greek and Cyrillic letters")
    offset = _font().stringWidth(f"{word} ", WORD_SIZE)
    width = offset + _font().stringWidth(probability, PROBABILITY_SIZE)
    scale = min(1, room / width)
    left = centre - scale * width / 2
    return [
        _Label(word, left, baseline, scale * WORD_SIZE, INK),
        _Label(probability, left + scale * offset, baseline, scale * PROBABILITY_SIZE, FAINT_INK),
    ]


@cache
def _font() -> Any:
    import fontpkg
    from reportlab.pdfbase import pdfmetrics, ttfonts

    font = ttfonts.TTFont("captioner-noto-sans", fontpkg.path("Noto Sans"))
    pdfmetrics.registerFont(font)
    return font


def _png(page: _Page, comment: str) -> bytes:
    sheet = Image.new("RGB", (round(WIDTH * _DOTS), round(page.height * _DOTS)), "white")
    for image, left, top in page.pictures:
        sheet.paste(image, (round(left * _DOTS), round(top * _DOTS)))
    draw = ImageDraw.Draw(sheet)
    for text, left, baseline, size, colour in page.labels:
        font = ImageFont.truetype(_font().face.filename, size * _DOTS)
        draw.text((left * _DOTS, baseline * _DOTS), text, colour, font, anchor="ls")
    content, metadata = io.BytesIO(), PngImagePlugin.PngInfo()
    metadata.add_text("Comment", comment)
    sheet.save(content, "PNG", dpi=(DOTS_PER_INCH, DOTS_PER_INCH), pnginfo=metadata, compress_level=3)
    return content.getvalue()


def _pdf(page: _Page, comment: str) -> bytes:
    from reportlab.lib.utils import ImageReader
    from reportlab.pdfgen.canvas import Canvas

    # Publishers refuse a file that so much as names a font which it does not embed, such as the usual first.
    font, content = _font().fontName, io.BytesIO()
    canvas = Canvas(content, (WIDTH, page.height), initialFontName=font, invariant=True)
    canvas.setTitle("Attention for each word")
    canvas.setKeywords(comment)
    for image, left, top in page.pictures:
        compressed, (width, height) = io.BytesIO(), (dots / _DOTS for dots in image.size)
        image.save(compressed, "JPEG", quality=92, subsampling=0)
        canvas.drawImage(ImageReader(compressed), left, page.height - top - height, width, height)
    for text, left, baseline, size, colour in page.labels:
        canvas.setFont(font, size)
        canvas.setFillColor(colour)
        canvas.drawString(left, page.height - baseline, text)
    canvas.save()
    return content.getvalue()
