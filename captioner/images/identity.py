"""Telling pictures apart, whatever has been written about them in their files."""

import hashlib
import zlib
from collections.abc import Iterable
from typing import IO

from PIL import Image, TiffImagePlugin

from captioner.images import containers, jpeg, jxl, raw, tiff, video
from captioner.images.formats import kind_of
from captioner.images.loading import Photo, load_pixels, opened
from captioner.images.spans import read_at

_SIDE = 64
# SHA-256 over all of a camera's file would cost as much as decoding its preview. A checksum covers the rest.
_HASHED_BYTES = 2**21


def picture_digest(photo: Photo) -> bytes:
    """A hash that a rating, a description or a new name leaves alone. Raises PhotoError.

    Decoding would double the cost of captioning a photo, so only GIF and BMP are known by their pixels.
    """
    digest, length, checksum = hashlib.sha256(), 0, 0
    with opened(photo) as source:
        for part in () if isinstance(source, Image.Image) else _coded_picture(source):
            hashed = max(_HASHED_BYTES - length, 0)
            digest.update(part[:hashed])
            length, checksum = length + len(part), zlib.crc32(part[hashed:], checksum)
        if not length:
            digest.update(load_pixels(source, _SIDE).tobytes())
    if length > _HASHED_BYTES:
        digest.update(f"{length} {checksum}".encode())
    return digest.digest()


def _coded_picture(file: IO[bytes]) -> Iterable[bytes]:
    if kind := kind_of(file):
        return {"RAW": raw.picture_parts, "JXL": jxl.picture_parts, "VIDEO": video.picture_parts}[kind](file)
    start = read_at(file, 0, 12)
    if start.startswith(jpeg.SIGNATURE):
        return jpeg.picture_parts(file)
    if start.startswith(containers.PNG_SIGNATURE):
        return containers.png_parts(file)
    if start.startswith(tuple(TiffImagePlugin.PREFIXES)):
        return tiff.picture_parts(file)
    if start[8:] == b"WEBP":
        return containers.webp_parts(file)
    return containers.heif_parts(file) if start[4:8] == b"ftyp" else ()
