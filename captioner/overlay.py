"""Attention as pictures: a heat map on the photo, a panel for each word, and an animation."""

import io
import math
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFont

from captioner.errors import UsageError
from captioner.io.paths import composed
from captioner.results import Caption

OVERLAY_FORMATS = ("jpg", "png", "pdf")
OVERLAY_SUFFIXES = tuple(f".attention.{format}" for format in OVERLAY_FORMATS)
NO_ATTENTION = "This model has no attention, so there is no map to show."

# Strength -> RGBA. What is ignored goes dark and what is attended gets light, so the map can be read
# without telling colours apart, and every stop is translucent, so the object stays visible under it.
RAMP = {
    0.0: (10, 8, 38, 145),
    0.25: (70, 16, 110, 105),
    0.5: (215, 45, 80, 85),
    0.75: (255, 140, 20, 85),
    1.0: (255, 236, 110, 95),
}
_PALETTE = (
    np.stack(
        [np.interp(np.linspace(0, 1, 256), list(RAMP), stops) for stops in np.transpose([*RAMP.values()])]
    )
    .T.round()
    .astype(np.uint8)
    .tobytes()
)
# A peak below this multiple of an even share is drawn faint, or looking nowhere would light up everything.
FULL_STRENGTH = 3
SATURATION = 0.65  # of the photo under a map, so that a red or yellow object is not taken for heat

PANEL_SIDE = 320
FRAME_SIDE = 480
FRAME_MILLISECONDS = 700
LABEL_HEIGHT = 40
GAP = 8
PAPER, INK, FAINT_INK, ACCENT = "#15131f", "#f4f2fa", "#8f8aa6", "#ffc247"


def heat_layer(attention: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """One word's (rows, columns) map as a translucent palette picture, to be stretched over the photo."""
    cells = np.asarray(attention, dtype=np.float32)
    smooth = np.asarray(Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC))
    strength = smooth / max(float(smooth.max()), min(1, FULL_STRENGTH / cells.size))
    layer = Image.fromarray((strength.clip(0, 1) * 255).round().astype(np.uint8))
    layer.putpalette(_PALETTE, "RGBA")
    return layer


def heat_map(image: Image.Image, attention: np.ndarray) -> Image.Image:
    """The upright photo, at its own size, under one word's (rows, columns) map."""
    layer = heat_layer(attention, image.size).convert("RGBA")
    muted = ImageEnhance.Color(image.convert("RGB")).enhance(SATURATION)
    return Image.composite(layer.convert("RGB"), muted, layer)


def fit(image: Image.Image, side: int) -> Image.Image:
    """The whole picture, with `side` pixels along its longer edge."""
    scale = side / max(image.size)
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    return image.resize(size, Image.Resampling.LANCZOS, reducing_gap=2)


def word_panels(image: Image.Image, caption: Caption) -> Image.Image:
    """The plain photo, then a panel for each word, labelled with the word and its probability."""
    photo = fit(image, PANEL_SIDE)
    panels = [_labelled(photo, "", "")]
    for word, probability, picture in zip(
        caption.words, caption.probabilities, _heat_maps(photo, caption), strict=True
    ):
        panels.append(_labelled(picture, word, f"{probability:.0%}"))
    width, height = panels[0].width + GAP, panels[0].height + GAP
    rows = max(1, round(math.sqrt(len(panels) * width / height / 2)))  # about twice as wide as it is tall
    columns = math.ceil(len(panels) / rows)
    rows = math.ceil(len(panels) / columns)
    title = _sentence(caption, columns * width + GAP, 28)
    sheet = Image.new("RGB", (title.width, title.height + rows * height), PAPER)
    sheet.paste(title)
    for index, panel in enumerate(panels):
        sheet.paste(panel, (GAP + index % columns * width, title.height + index // columns * height))
    return sheet


def animation(image: Image.Image, caption: Caption) -> bytes:
    """A looping GIF: the plain photo, then each word's heat map above the sentence with that word lit."""
    photo = fit(image, FRAME_SIDE)
    frames = []
    for lit, picture in enumerate([photo, *_heat_maps(photo, caption)], start=-1):
        text = _sentence(caption, max(photo.width, PANEL_SIDE), 20, lit)
        frame = Image.new("RGB", (text.width, photo.height + text.height), PAPER)
        frame.paste(picture, ((text.width - photo.width) // 2, 0))
        frame.paste(text, (0, photo.height))
        palette = frame.quantize(method=Image.Quantize.FASTOCTREE)
        frames.append(frame.quantize(palette=palette))  # Pillow dithers only towards a given palette
    content = io.BytesIO()
    frames[0].save(
        content,
        "GIF",
        save_all=True,
        append_images=frames[1:],
        duration=FRAME_MILLISECONDS,
        loop=0,
        optimize=False,
    )
    return content.getvalue()


def _heat_maps(photo: Image.Image, caption: Caption) -> list[Image.Image]:
    if caption.attention is None:
        raise UsageError(NO_ATTENTION)
    return [heat_map(photo, cells) for cells in caption.attention]


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Pillow's own font has no accents. This one has all of Latin, Greek and Cyrillic."""
    import fontpkg

    return ImageFont.truetype(fontpkg.path("Noto Sans"), size)


def _labelled(picture: Image.Image, word: str, figure: str) -> Image.Image:
    width = max(picture.width, PANEL_SIDE // 2)  # a very tall photo still needs room for its word
    panel = Image.new("RGB", (width, picture.height + LABEL_HEIGHT), PAPER)
    panel.paste(picture, ((width - picture.width) // 2, 0))
    draw, baseline = ImageDraw.Draw(panel), panel.height - 12
    # Without the optional Raqm library, Pillow misplaces an accent that is stored after its letter.
    draw.text((4, baseline), composed(word), INK, _font(24), anchor="ls")
    draw.text((width - 4, baseline), figure, FAINT_INK, _font(17), anchor="rs")
    return panel


def _sentence(caption: Caption, width: int, font_size: int, lit: int = -1) -> Image.Image:
    """The caption wrapped to `width`, with word number `lit` picked out."""
    font, margin, line = _font(font_size), GAP + 4, round(font_size * 1.35)
    places, x, y = [], float(margin), margin
    words = [*map(composed, caption.words), *(["(unsure)"] if caption.unsure else [])]
    for word in words:
        if x > margin and x + font.getlength(word) > width - margin:
            x, y = margin, y + line
        places.append((x, y))
        x += font.getlength(f"{word} ")
    strip = Image.new("RGB", (width, y + line + margin), PAPER)
    draw = ImageDraw.Draw(strip)
    for index, (word, place) in enumerate(zip(words, places, strict=True)):
        draw.text(place, word, ACCENT if index == lit else INK, font)
    return strip
