"""Decoded pictures and arrays of any kind, as upright 8-bit RGB."""

import struct
import threading
from contextlib import AbstractContextManager, nullcontext, suppress

import numpy as np
from PIL import ExifTags, Image

MAX_PIXELS = 250_000_000
MAX_SIDE = 100_000
HUGE_PIXELS = 30_000_000
STRIP_ROWS = 256
_BLANK_CONTRAST = 1

DAMAGE = (OSError, EOFError, SyntaxError, IndexError, TypeError, ValueError, RuntimeError, struct.error)
"""Decoders meet damaged files with almost every kind of exception."""

_decoding_huge = threading.Lock()

# For each EXIF orientation: the turn that makes it upright, whether the upright rows are stored as columns,
# and whether they are stored last first.
_ORIENTATIONS = {
    1: (None, False, False),
    2: (Image.Transpose.FLIP_LEFT_RIGHT, False, False),
    3: (Image.Transpose.ROTATE_180, False, True),
    4: (Image.Transpose.FLIP_TOP_BOTTOM, False, True),
    5: (Image.Transpose.TRANSPOSE, True, False),
    6: (Image.Transpose.ROTATE_270, True, False),
    7: (Image.Transpose.TRANSVERSE, True, True),
    8: (Image.Transpose.ROTATE_90, True, True),
}


def check_size(width: int, height: int) -> None:
    if not width or not height:
        raise ValueError("the picture has no pixels")
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise ValueError(
            f"{width} x {height} pixels is too large; the limit is {MAX_PIXELS // 10**6} megapixels"
            f" and {MAX_SIDE:,} pixels a side"
        )


def decoding(pixels: int) -> AbstractContextManager[object]:
    """Huge pictures are decoded one at a time, so that the worst case does not multiply by the threads."""
    return _decoding_huge if pixels > HUGE_PIXELS else nullcontext()


def orientation_of(image: Image.Image) -> int:
    with suppress(Exception):  # damaged EXIF is common, and no reason to refuse the picture
        if (orientation := image.getexif().get(ExifTags.Base.Orientation)) in _ORIENTATIONS:
            return int(orientation)
    return 1


def upright_rgb(image: Image.Image, scale: int, orientation: int | None = None) -> Image.Image:
    turn, sideways, backwards = _ORIENTATIONS[orientation or orientation_of(image)]
    if image.mode == "F" or image.mode.startswith("I"):
        image = array_to_image(np.asarray(image))

    def convert(part: Image.Image) -> Image.Image:
        part = _on_white(part)
        if turn is not None:
            part = part.transpose(turn)
            part.info.clear()  # with its EXIF, the result would be turned again when it is passed back in
        return part

    if scale == 1:
        return convert(image)
    # Strip by strip, so that no second full-size copy is ever held.
    width, height = image.size[::-1] if sideways else image.size
    reduced = Image.new("RGB", (-(-width // scale), -(-height // scale)))
    for top in range(0, height, STRIP_ROWS):
        bottom = min(top + STRIP_ROWS, height)
        start, end = (height - bottom, height - top) if backwards else (top, bottom)
        strip = image.crop((start, 0, end, width) if sideways else (0, start, width, end))
        reduced.paste(convert(strip).reduce(scale), (0, top // scale))
    return reduced


def _on_white(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    layer = image if image.mode == "RGBA" else image.convert("RGBA")
    white = Image.new("RGB", image.size, "white")
    white.paste(layer, mask=layer)
    return white


def array_to_image(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim != 2 and not (array.ndim == 3 and 2 <= array.shape[2] <= 4):
        raise ValueError(f"the shape must be (height, width) or (height, width, 1 to 4), not {array.shape}")
    check_size(array.shape[1], array.shape[0])
    return Image.fromarray(_eight_bits(array))


def _eight_bits(array: np.ndarray) -> np.ndarray:
    kind = array.dtype.kind
    if array.dtype == np.uint8:
        return array
    if kind == "b":
        return array.astype(np.uint8) * np.uint8(255)
    if kind not in "uif":
        raise ValueError(f"pixels must be integers or floats, not {array.dtype}")
    low, high = float(array.min()), float(array.max())
    if kind == "f":
        for white in (1, 255):
            if (
                -0.25 * white <= low and high <= 1.25 * white and (white == 1 or low >= 0)
            ):  # resizing overshoots
                levels = np.multiply(array, 255 / white, dtype=np.float32)
                return np.rint(levels.clip(0, 255, out=levels), out=levels).astype(np.uint8)
    elif low >= 0 and high < 2**16:
        sixteen_bits = high > 255 or (kind == "u" and array.itemsize == 2)
        return (array >> 8 if sixteen_bits else array).astype(np.uint8)
    raise ValueError(f"pixels run from {low:g} to {high:g}; give floats from 0 to 1, or 8 or 16-bit integers")


def contrast(image: Image.Image) -> float:
    """The deviation of its grey levels."""
    return float(np.asarray(image.convert("L").resize((32, 32), Image.Resampling.BOX)).std())


def is_blank(image: Image.Image) -> bool:
    return contrast(image) < _BLANK_CONTRAST
