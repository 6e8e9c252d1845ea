"""A huge PNG, reduced a strip at a time, since Pillow can only decode the whole of one."""

import io
import struct
import zlib
from collections.abc import Iterator
from typing import IO

import numpy as np
from PIL import Image, ImageFile, PngImagePlugin

from captioner.images import pixels
from captioner.images.containers import PNG_SIGNATURE, png_chunks
from captioner.images.pixels import orientation_of, upright_rgb
from captioner.images.spans import blocks

# Bytes a pixel, by Pillow's name for the layout. The layouts that are missing here take a byte or so whole.
_DEPTHS = {"L": 1, "P": 1, "LA": 2, "I;16B": 2, "RGB": 3, "RGBA": 4, "RGB;16B": 6, "RGBA;16B": 8}
_STRIP_PIXELS = 2**20


def is_too_large_to_hold(image: ImageFile.ImageFile) -> bool:
    """And possible to read in strips."""
    return (
        isinstance(image, PngImagePlugin.PngImageFile)
        and image.width * image.height > pixels.HUGE_PIXELS
        and not (image.is_animated or image.info.get("interlace"))
        and any(tile.args in _DEPTHS for tile in image.tile)
    )


def reduced(file: IO[bytes], image: ImageFile.ImageFile, scale: int) -> Image.Image:
    """Upright, in RGB."""
    result = Image.new("RGB", (-(-image.width // scale), -(-image.height // scale)))
    rows = scale * max(_STRIP_PIXELS // image.width // scale, 1)
    try:
        for number, strip in enumerate(_strips(file, image, rows)):
            result.paste(upright_rgb(strip, 1, 1).reduce(scale), (0, number * rows // scale))
        return upright_rgb(result, 1, orientation_of(_all_metadata(file)))
    except (zlib.error, *pixels.DAMAGE) as error:
        raise ValueError(f"the picture is damaged or truncated: {error}") from error


def _strips(file: IO[bytes], image: ImageFile.ImageFile, rows: int) -> Iterator[Image.Image]:
    """A row is coded against the one above, so each strip is decoded beneath the last row of the last."""
    layout = str(image.tile[0].args)
    row_bytes = image.width * _DEPTHS[layout]
    coded = (
        part for kind, size in png_chunks(file) if kind == b"IDAT" for part in blocks(file, file.tell(), size)
    )
    inflater, above = zlib.decompressobj(), bytes(row_bytes)
    for top in range(0, image.height, rows):
        height = min(rows, image.height - top) + 1
        filtered = bytearray(b"\0" + above)
        while lacking := height * (row_bytes + 1) - len(filtered):
            source = inflater.unconsumed_tail or next(coded, b"")
            part = inflater.decompress(source, lacking)
            if not part and (inflater.eof or not source):
                raise EOFError("rows are missing")
            filtered += part
        strip = Image.frombytes(image.mode, (image.width, height), zlib.compress(filtered, 0), "zip", layout)
        last = strip.crop((0, height - 1, image.width, height))
        # Of 16-bit colour Pillow keeps the high bytes, and those are coded against high bytes alone.
        above = np.asarray(last).repeat(2).tobytes() if _DEPTHS[layout] > 4 else last.tobytes("raw", layout)
        strip.info = image.info
        if image.palette:
            strip.putpalette(image.palette)
        yield strip.crop((0, 1, image.width, height))


def _all_metadata(file: IO[bytes]) -> Image.Image:
    """Pillow reaches the chunks after the pixels only by decoding those, so it gets a file without them."""
    parts = [PNG_SIGNATURE]
    for kind, length in png_chunks(file):
        if kind in (b"IHDR", b"eXIf", b"iTXt", b"tEXt", b"zTXt"):
            parts += [struct.pack(">I4s", length, kind), *blocks(file, file.tell(), length + 4)]
    carrier = Image.new("1", (1, 1))
    carrier.info = PngImagePlugin.PngImageFile(io.BytesIO(b"".join([*parts, b"\0\0\0\0IDAT"]))).info
    return carrier
