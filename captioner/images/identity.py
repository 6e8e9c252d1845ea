"""Telling pictures apart, whatever has been written about them in their files."""

import hashlib
import struct
from collections.abc import Iterator
from typing import IO

from PIL import Image

from captioner.images import jpeg
from captioner.images.loading import Photo, load_pixels, opened

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_PICTURE_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"fdAT")
_SIDE = 64


def picture_digest(photo: Photo) -> bytes:
    """A hash that a rating, a description or a new name leaves alone. Raises PhotoError.

    JPEG and PNG are hashed without being decoded. Other formats mix their metadata in with the picture,
    so they are known by their pixels.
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


def _coded_picture(file: IO[bytes]) -> Iterator[bytes]:
    start = file.read(len(_PNG_SIGNATURE))
    if start.startswith(jpeg.SIGNATURE):
        yield from jpeg.picture_parts(file)
    elif start == _PNG_SIGNATURE:
        while len(heading := file.read(8)) == 8 and heading[4:] != b"IEND":
            length, kind = struct.unpack(">I4s", heading)
            end = file.tell() + length + 4  # with its checksum
            if kind in _PNG_PICTURE_CHUNKS:
                yield file.read(length)
            file.seek(end)
