"""The small copies that cameras put in their files, where they can be trusted to show the picture."""

import io
import math
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import numpy as np
import pillow_heif
from PIL import Image

from captioner.images import jpeg, tiff
from captioner.images.jpeg import Jpeg
from captioner.images.pixels import DAMAGE, is_blank
from captioner.images.spans import read_at, window

_MP_ENTRIES, _LARGE_THUMBNAIL = 0xB002, 1  # CIPA DC-007, section 5.2.3.3
_COMPARED_SHARE, _COMPARED_CELLS = 1 / 32, (16, 1)
_MOST_DIFFERENCE = 8
"""In levels of 255."""
_SHAPE_TOLERANCE = 0.02


def has_shape_of(preview: Image.Image, image: Image.Image) -> bool:
    """If not, it has black bars, or shows another crop."""
    return abs(math.log(preview.width * image.height / (preview.height * image.width))) < _SHAPE_TOLERANCE


def preview_at(file: IO[bytes], start: int, length: int) -> Jpeg | None:
    """Its header, if it is an ordinary JPEG."""
    with suppress(*DAMAGE):
        if read_at(file, start, 2) == jpeg.SIGNATURE:
            preview = Jpeg(window(file, start, length))
            if preview.width and preview.height and not preview.is_lossless:
                return preview
    return None


def of_jpeg(image: Jpeg, at_least: int) -> Image.Image | None:
    """Decoded, and not yet turned."""
    with suppress(*DAMAGE):
        for preview in () if image.info.get("progressive") else _in_jpeg(image):
            if preview and at_least <= min(preview.size) < min(image.size) and has_shape_of(preview, image):
                preview.draft("RGB", (at_least, at_least))
                if not is_blank(preview) and _top_agrees(preview, image):
                    return preview
    return None


def _in_jpeg(image: Jpeg) -> Iterator[Jpeg | None]:
    """These follow the picture, so they are lost when it is cut short or saved again.

    EXIF's thumbnail is no use: editors keep the old one, and its compression makes captions worse.
    """
    for directory in tiff.directories(io.BytesIO(image.info["mp"])) if "mp" in image.info else ():
        order = "<" if directory.prefix == b"II" else ">"
        for kind, length, start in struct.iter_unpack(f"{order}III4x", directory.get(_MP_ENTRIES, b"")):
            if kind >> 16 & 0xFF == _LARGE_THUMBNAIL:
                yield preview_at(image.file, image.info["mpoffset"] + start, length)


def _top_agrees(preview: Image.Image, image: Jpeg) -> bool:
    """The top is all that can be decoded cheaply. It shows a turn, a mirror, new colours or another photo."""
    top = image.top(16 * math.ceil(image.height * _COMPARED_SHARE / 16))
    box = 0, 0, preview.width, preview.height * top.height / image.height
    top.draft("RGB", (1, 1))
    ours = np.asarray(top.convert("RGB").resize(_COMPARED_CELLS, Image.Resampling.BOX), int)
    theirs = np.asarray(preview.convert("RGB").resize(_COMPARED_CELLS, Image.Resampling.BOX, box), int)
    return bool(np.abs(ours - theirs).mean() <= _MOST_DIFFERENCE)


def of_heif(file: IO[bytes], at_least: int) -> Image.Image | None:
    """pillow-heif passes over a thumbnail whose shape, crop, turn or colours are not its picture's."""
    with suppress(*DAMAGE):
        file.seek(0)
        image = pillow_heif.HeifImageFile(file, "")
        if image.draft(None, (at_least, at_least)) and not is_blank(image):
            return image
    return None
