"""Telling pictures apart, whatever has been written about them in their files."""

import hashlib
from collections.abc import Iterable
from typing import IO

from PIL import Image

from captioner.images import containers, jpeg
from captioner.images.loading import Photo, load_pixels, opened

_SIDE = 64


def picture_digest(photo: Photo) -> bytes:
    """A hash that a rating, a description or a new name leaves alone. Raises PhotoError.

    Decoding would double the cost of captioning a photo, so only GIF, TIFF and BMP are known by their pixels.
    """
    digest = hashlib.sha256()
    with opened(photo) as source:
        hashed = False
        if not isinstance(source, Image.Image):
            for part in _coded_picture(source):
                digest.update(part)
                hashed = True
        if not hashed:
            digest.update(load_pixels(source, _SIDE).tobytes())
    return digest.digest()


def _coded_picture(file: IO[bytes]) -> Iterable[bytes]:
    start = file.read(12)
    if start.startswith(jpeg.SIGNATURE):
        return jpeg.picture_parts(file)
    if start.startswith(containers.PNG_SIGNATURE):
        return containers.png_parts(file)
    if start[8:] == b"WEBP":
        return containers.webp_parts(file)
    return containers.heif_parts(file) if start[4:8] == b"ftyp" else ()
