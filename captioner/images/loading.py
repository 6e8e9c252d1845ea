"""From a path, bytes, a file, a PIL image or an array to pixels, or to an error that says why not."""

import io
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import IO

import numpy as np
from PIL import Image, ImageFile, JpegImagePlugin

from captioner.errors import PhotoError
from captioner.images import jpeg
from captioner.images.formats import DAMAGE, check_memory, check_whole_heif, read_header
from captioner.images.pixels import array_to_image, check_size, orientation_of, upright_rgb

Photo = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | np.ndarray

# Smaller JPEGs are decoded in full, so that they give the very pixels of a lossless copy.
REDUCED_DECODING_PIXELS = 3_000_000
# Larger pictures are decoded one at a time, so that the worst case does not multiply by the threads.
HUGE_PIXELS = 30_000_000
# A frame can only be reached by decoding those before it. This bounds that work.
ANIMATION_PIXELS = 100_000_000

_decoding_huge = threading.Lock()
_reading_callers_file = threading.RLock()


def open_photo(photo: Photo, at_least: int) -> Image.Image:
    """The upright photo in RGB. A large one may come reduced, but not below `at_least` pixels a side."""
    image = _open(photo, at_least)
    return image.copy() if image is photo else image


def load_pixels(photo: Photo, size: int) -> np.ndarray:
    """The whole frame squeezed to (size, size, 3) bytes, as the encoder takes it."""
    return np.asarray(_open(photo, size).resize((size, size), Image.Resampling.BICUBIC, reducing_gap=1.4))


@contextmanager
def opened(photo: Photo) -> Iterator[IO[bytes] | Image.Image]:
    """The photo as a file that is ours to move about in, or as an image. Any fault becomes a PhotoError."""
    try:
        if isinstance(photo, Image.Image):
            yield photo
        elif isinstance(photo, np.ndarray):
            yield array_to_image(photo)
        elif isinstance(photo, str | os.PathLike):
            if not stat.S_ISREG(os.stat(photo).st_mode):  # noqa: PTH116  (opening a pipe would wait for ever)
                raise ValueError("not a regular file")
            with open(photo, "rb") as file:  # noqa: PTH123
                yield file
        else:
            yield io.BytesIO(photo if isinstance(photo, bytes | bytearray | memoryview) else _content(photo))
    except MemoryError as error:
        raise PhotoError(_name(photo), "too little memory to decode it; free some and try again") from error
    except Exception as error:
        cause = getattr(error, "cause", None) or getattr(error, "strerror", None) or str(error)
        raise PhotoError(_name(photo), " ".join(cause.split()) or type(error).__name__) from error


def _name(photo: Photo) -> str:
    name = photo if isinstance(photo, str | os.PathLike) else getattr(photo, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else f"<{type(photo).__name__}>"


def _content(file: IO[bytes]) -> bytes:
    """All of a caller's file, which is left where it was; or the rest of a stream."""
    if not hasattr(file, "read"):
        raise TypeError("a photo must be a path, bytes, a binary file, a PIL image or a NumPy array")
    if isinstance(file.read(0), str):
        raise TypeError('the file is open as text; open it with "rb"')
    if not (hasattr(file, "seekable") and file.seekable()):
        return file.read()
    with _reading_callers_file:
        position = file.tell()
        file.seek(0)
        content = file.read()
        file.seek(position)
    return content


def _open(photo: Photo, at_least: int) -> Image.Image:
    with opened(photo) as source:
        if isinstance(source, Image.Image):
            return _from_image(source, at_least)
        return _from_file(source, at_least)


def _from_file(file: IO[bytes], at_least: int) -> Image.Image:
    image = read_header(file)
    check_size(*image.size)
    scale, held = _scale(image, at_least), image.width * image.height
    if scale > 1 and isinstance(image, jpeg.Jpeg) and image.draft("RGB", (at_least, at_least)):
        # A progressive JPEG is held at full size until its last scan, whatever scale is asked for.
        scale, held = 1, held if image.info.get("progressive") else image.width * image.height
    with _decoding_huge if held > HUGE_PIXELS else nullcontext():
        try:
            if image.format == "HEIF":
                check_whole_heif(file)
            if _is_animation(image):
                _seek_middle(image)
            image.load()
        except DAMAGE as error:
            check_memory(image)
            if not (isinstance(image, jpeg.Jpeg) and (whole := _without_end_marker(file, image))):
                raise ValueError(f"the picture is damaged or truncated: {error}") from error
            image = whole
        return upright_rgb(image, scale)


def _without_end_marker(file: IO[bytes], failed: jpeg.Jpeg) -> ImageFile.ImageFile | None:
    """The picture, at the scale of the `failed` attempt, if the file lacks nothing else."""
    attempts = []
    for ending in jpeg.endings(file):
        file.seek(0)
        image = jpeg.Jpeg(io.BytesIO(file.read() + ending))
        if failed.decoderconfig:
            scale = failed.decoderconfig[0]
            image.draft("RGB", (image.width // scale, image.height // scale))
        try:
            image.load()
        except DAMAGE:
            return None
        attempts.append(image)
    return attempts[0] if attempts and attempts[0].tobytes() == attempts[1].tobytes() else None


def _from_image(image: Image.Image, at_least: int) -> Image.Image:
    check_size(*image.size)
    scale = _scale(image, at_least)
    with _reading_callers_file:  # one lazily opened image may be handed to several threads
        file = getattr(image, "fp", None)
        reducible = scale > 1 and isinstance(image, JpegImagePlugin.JpegImageFile) and not image.decoderconfig
        if file and image.tell() == 0 and (reducible or _is_animation(image)):
            # Fresh from Image.open, it stands for its file. Reducing or seeking it would alter it.
            content = _content(file)
        else:
            content = None
            image.load()
        orientation = orientation_of(image)
    return _from_file(io.BytesIO(content), at_least) if content else upright_rgb(image, scale, orientation)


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
