"""The only place where a file becomes pixels."""

import io
import os
import stat
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import IO

import numpy as np
import pi_heif
from PIL import (  # noqa: F401  (importing a plugin registers its format)
    AvifImagePlugin,
    BmpImagePlugin,
    ExifTags,
    GifImagePlugin,
    Image,
    ImageFile,
    JpegImagePlugin,
    PngImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from captioner.errors import PhotoError

pi_heif.register_heif_opener()

Photo = str | os.PathLike[str] | Image.Image | np.ndarray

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

MAX_PIXELS = 250_000_000
MAX_SIDE = 100_000
# Smaller JPEGs are decoded in full, so that they give the very pixels of a lossless copy.
REDUCED_DECODING_PIXELS = 3_000_000
# Larger pictures are decoded one at a time, so that the worst case does not multiply by the threads.
HUGE_PIXELS = 30_000_000
# A frame can only be reached by decoding those before it. This bounds that work.
ANIMATION_PIXELS = 100_000_000
STRIP_ROWS = 256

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
_DAMAGE = (OSError, EOFError, SyntaxError, IndexError, TypeError, ValueError, RuntimeError, struct.error)
_decoding_huge = threading.Lock()
_reading_callers_file = threading.Lock()
_lifting_size_guard = threading.Lock()


def open_photo(photo: Photo, at_least: int) -> Image.Image:
    """The upright photo in RGB. A large one may come reduced, but not below `at_least` pixels a side."""
    image = _open(photo, at_least)
    return image.copy() if image is photo else image


def load_pixels(photo: Photo, size: int) -> np.ndarray:
    """The whole frame squeezed to (size, size, 3) bytes, as the encoder takes it."""
    return np.asarray(_open(photo, size).resize((size, size), Image.Resampling.BICUBIC, reducing_gap=1.4))


def photo_format(path: str) -> str | None:
    """The format that a regular file's header shows, whatever its name; None if it is not one of ours."""
    with suppress(Exception), open(path, "rb") as file:  # noqa: PTH123
        return _read_header(file).format
    return None


def _open(photo: Photo, at_least: int) -> Image.Image:
    is_path = isinstance(photo, str | os.PathLike)
    try:
        if isinstance(photo, Image.Image):
            return _from_image(photo, at_least)
        if isinstance(photo, np.ndarray):
            return _from_image(_array_to_image(photo), at_least)
        if not is_path:
            raise TypeError("a photo must be a path, a PIL image or a NumPy array")
        if not stat.S_ISREG(os.stat(photo).st_mode):  # noqa: PTH116  (opening a pipe would wait for ever)
            raise ValueError("not a regular file")
        with open(photo, "rb") as file:  # noqa: PTH123
            return _from_file(file, at_least)
    except Exception as error:  # decoders meet damaged files with almost every kind of exception
        name = os.fspath(photo) if isinstance(photo, str | os.PathLike) else f"<{type(photo).__name__}>"
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
        raise PhotoError(name, cause) from error


def _read_header(file: IO[bytes]) -> ImageFile.ImageFile:
    """`Image.open` without its size guard, which refuses phone photos. `_check_size` takes its place."""
    start = file.read(16)
    cause = "not a JPEG, PNG, WebP, AVIF, HEIC, GIF, TIFF or BMP picture" if start else "the file is empty"
    for name in SUFFIXES_BY_FORMAT:
        read, accepts = Image.OPEN[name]
        if accepts and accepts(start) is True:
            file.seek(0)
            try:
                with _size_guard_lifted() if name == "JPEG" else nullcontext():
                    return read(file, "")
            except _DAMAGE:  # AVIF and HEIF share a signature, so the next format may still read it
                cause = f"the {name} header is damaged or truncated"
    raise ValueError(cause)


@contextmanager
def _size_guard_lifted() -> Iterator[None]:
    """Pillow's JPEG reader applies the guard itself. It is set for the whole process, so it is put back."""
    with _lifting_size_guard:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _from_file(file: IO[bytes], at_least: int) -> Image.Image:
    image = _read_header(file)
    _check_size(*image.size)
    scale, held = _scale(image, at_least), image.width * image.height
    if scale > 1 and image.draft("RGB", (at_least, at_least)):
        # A progressive JPEG is held at full size until its last scan, whatever scale is asked for.
        scale, held = 1, held if image.info.get("progressive") else image.width * image.height
    with _decoding_huge if held > HUGE_PIXELS else nullcontext():
        try:
            if image.format == "HEIF":
                _check_whole_heif(file)
            if _is_animation(image):
                _seek_middle(image)
            image.load()
        except _DAMAGE as error:
            raise ValueError(f"the picture is damaged or truncated: {error}") from error
        return _upright_rgb(image, scale)


def _from_image(image: Image.Image, at_least: int) -> Image.Image:
    _check_size(*image.size)
    scale = _scale(image, at_least)
    with _reading_callers_file:  # one lazily opened image may be handed to several threads
        file = getattr(image, "fp", None)
        reducible = scale > 1 and isinstance(image, JpegImagePlugin.JpegImageFile) and not image.decoderconfig
        if file and image.tell() == 0 and (reducible or _is_animation(image)):
            # Fresh from Image.open, it stands for its file. Reducing or seeking it would alter it.
            position = file.tell()
            file.seek(0)
            content = file.read()
            file.seek(position)
        else:
            content = None
            image.load()
        orientation = _orientation(image)
    return _from_file(io.BytesIO(content), at_least) if content else _upright_rgb(image, scale, orientation)


def _check_size(width: int, height: int) -> None:
    if not width or not height:
        raise ValueError("the picture has no pixels")
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise ValueError(
            f"{width} x {height} pixels is too large; the limit is {MAX_PIXELS // 10**6} megapixels"
            f" and {MAX_SIDE:,} pixels a side"
        )


def _check_whole_heif(file: IO[bytes]) -> None:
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


def _scale(image: Image.Image, at_least: int) -> int:
    """The factor by which a JPEG of this size is reduced. Other formats follow it, to match their JPEG."""
    if image.width * image.height <= REDUCED_DECODING_PIXELS:
        return 1
    return next((scale for scale in (8, 4, 2) if min(image.size) // at_least >= scale), 1)


def _is_animation(image: Image.Image) -> bool:
    # The further pictures of a JPEG, TIFF or HEIC are gain maps, pages and thumbnails.
    return image.format in ("GIF", "PNG", "WEBP", "AVIF") and getattr(image, "is_animated", False)


def _seek_middle(image: Image.Image) -> None:
    """Animations often open on a blank or a title."""
    last, reach = getattr(image, "n_frames", 1) - 1, ANIMATION_PIXELS // (image.width * image.height)
    if image.format == "GIF" and last <= reach:  # a GIF states no length, so only its end shows a cut
        image.seek(last)
        image.load()
    image.seek(min((last + 1) // 2, reach))


def _orientation(image: Image.Image) -> int:
    with suppress(Exception):  # damaged EXIF is common, and no reason to refuse the picture
        if (orientation := image.getexif().get(ExifTags.Base.Orientation)) in _ORIENTATIONS:
            return int(orientation)
    return 1


def _upright_rgb(image: Image.Image, scale: int, orientation: int | None = None) -> Image.Image:
    turn, sideways, backwards = _ORIENTATIONS[orientation or _orientation(image)]
    if image.mode == "F" or image.mode.startswith("I"):
        image = _array_to_image(np.asarray(image))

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


def _array_to_image(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim != 2 and not (array.ndim == 3 and 2 <= array.shape[2] <= 4):
        raise ValueError(f"the shape must be (height, width) or (height, width, 1 to 4), not {array.shape}")
    _check_size(array.shape[1], array.shape[0])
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
