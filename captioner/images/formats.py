"""The formats that are read, and their headers."""

import os
import struct
from contextlib import suppress
from typing import IO

import numpy as np
import pillow_heif
from PIL import (  # noqa: F401  (importing a plugin registers its format)
    AvifImagePlugin,
    BmpImagePlugin,
    GifImagePlugin,
    Image,
    ImageFile,
    PngImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from captioner.images.jpeg import Jpeg
from captioner.images.pixels import MAX_PIXELS

pillow_heif.register_heif_opener()

# Pillow knows many more formats, and some of them run other programs.
SUFFIXES_BY_FORMAT = {
    "JPEG": ".jpg .jpeg .jpe .jfif .mpo",
    "PNG": ".png .apng",
    "WEBP": ".webp",
    "AVIF": ".avif",
    "HEIF": ".heic .heif .hif",
    "GIF": ".gif",
    "TIFF": ".tif .tiff",
    "BMP": ".bmp",
}
PHOTO_SUFFIXES = frozenset(" ".join(SUFFIXES_BY_FORMAT.values()).split())

DAMAGE = (OSError, EOFError, SyntaxError, IndexError, TypeError, ValueError, RuntimeError, struct.error)
"""Decoders meet damaged files with almost every kind of exception."""
# About what the decoders of WebP, AVIF and HEIC hold for each pixel.
_WORKING_BYTES = 12


def photo_format(path: str) -> str | None:
    """The format that a regular file's header shows, whatever its name; None if it is not one of ours."""
    with suppress(Exception), open(path, "rb") as file:  # noqa: PTH123
        return read_header(file).format
    return None


def read_header(file: IO[bytes]) -> ImageFile.ImageFile:
    """`Image.open` without its size guard, which refuses phone photos. `check_size` takes its place."""
    file.seek(0)
    start = file.read(30)
    cause = "not a JPEG, PNG, WebP, AVIF, HEIC, GIF, TIFF or BMP picture" if start else "the file is empty"
    for name in SUFFIXES_BY_FORMAT:
        read, accepts = Image.OPEN[name]
        if accepts and accepts(start) is True:
            file.seek(0)
            try:
                return Jpeg(file) if name == "JPEG" else read(file, "")
            except DAMAGE:  # AVIF and HEIF share a signature, so the next format may still read it
                if name == "WEBP":  # its decoder takes its memory as the header is read
                    _reserve(_WORKING_BYTES * min(_webp_pixels(start), MAX_PIXELS))
                cause = f"the {name} header is damaged or truncated"
    raise ValueError(cause)


def _webp_pixels(start: bytes) -> int:
    """From the first 30 bytes of an extended, a lossless or a lossy file."""
    offset, step, bits = {b"VP8X": (24, 24, 24), b"VP8L": (21, 14, 14)}.get(start[12:16], (26, 16, 14))
    sides, mask = int.from_bytes(start[offset:], "little"), (1 << bits) - 1
    return (sides & mask) * (sides >> step & mask)


def check_memory(image: Image.Image) -> None:
    """Raises MemoryError if that is why decoding failed, which decoders report as broken data."""
    pixels = image.width * image.height
    if isinstance(image, Jpeg):
        _reserve(image.working_bytes + 4 * pixels)
    elif image.format in ("WEBP", "AVIF", "HEIF"):
        _reserve(_WORKING_BYTES * pixels)


def _reserve(size: int) -> None:
    np.empty(size, np.uint8)  # never written to, so it costs nothing where there is room


def check_whole_heif(file: IO[bytes]) -> None:
    """libheif fills missing tiles in silence. The box that holds them states its length."""
    size, position = file.seek(0, os.SEEK_END), 0
    while position + 16 <= size:
        file.seek(position)
        length, kind, long_length = struct.unpack(">I4sQ", file.read(16))
        position += long_length if length == 1 else length
        if kind == b"mdat" and position > size:
            raise EOFError(f"{position - size:,} bytes are missing")
        if position <= file.tell() - 16:  # a length of 0 means "to the end"
            return
