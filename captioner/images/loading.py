"""From a path, bytes, a file, a PIL image or an array to pixels, or to an error that says why not."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from PIL import Image, ImageFile, JpegImagePlugin

from captioner.errors import PhotoError
from captioner.images import containers, hdr, jpeg, jxl, png, previews, raw, video
from captioner.images.formats import check_memory, kind_of, read_header
from captioner.images.pixels import DAMAGE, array_to_image, check_size, decoding, orientation_of, upright_rgb
from captioner.images.spans import length_of, moving_callers_file, window

Photo = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | np.ndarray

# Smaller JPEGs are decoded in full, so that they give the very pixels of a lossless copy.
REDUCED_DECODING_PIXELS = 3_000_000
# A frame can only be reached by decoding those before it. This bounds that work.
ANIMATION_PIXELS = 100_000_000
# A caller's file that is longer, such as a video, is read only where it is needed.
_COPIED_BYTES = 2**26
# A file up to this size is read at once: each seek in it would hand Python's lock to another thread.
_SMALL_BYTES = 2**20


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
            status = os.stat(photo)  # noqa: PTH116
            if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
                raise ValueError("not a regular file")
            with open(photo, "rb") as file:  # noqa: PTH123
                yield io.BytesIO(file.read()) if status.st_size <= _SMALL_BYTES else file
        else:
            yield io.BytesIO(photo) if isinstance(photo, bytes | bytearray | memoryview) else _own(photo)
    except MemoryError as error:
        raise PhotoError(_name(photo), "too little memory to decode it; free some and try again") from error
    except Exception as error:
        cause = getattr(error, "cause", None) or getattr(error, "strerror", None) or str(error)
        raise PhotoError(_name(photo), " ".join(cause.split()) or type(error).__name__) from error


def _name(photo: Photo) -> str:
    name = photo if isinstance(photo, str | os.PathLike) else getattr(photo, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else f"<{type(photo).__name__}>"


def _own(file: IO[bytes]) -> IO[bytes]:
    """All of a caller's file, which is left where it was; or the rest of a stream."""
    if not hasattr(file, "read"):
        raise TypeError("a photo must be a path, bytes, a binary file, a PIL image or a NumPy array")
    if isinstance(file.read(0), str):
        raise TypeError('the file is open as text; open it with "rb"')
    if not (hasattr(file, "seekable") and file.seekable()):
        return io.BytesIO(file.read())
    with moving_callers_file:
        length = length_of(file)
    whole = window(file, 0, length, is_callers=True)
    return whole if length > _COPIED_BYTES else io.BytesIO(whole.read(length))


def _open(photo: Photo, at_least: int) -> Image.Image:
    with opened(photo) as source:
        if isinstance(source, Image.Image):
            return _from_image(source, at_least)
        return _from_file(source, at_least)


def _from_file(file: IO[bytes], at_least: int) -> Image.Image:
    match kind_of(file):
        case "RAW":
            return _from_raw(file, at_least)
        case "VIDEO":
            return video.frame(file, at_least)
        case "JXL":
            return _decoded(jxl.decoded(file), at_least)
    image = read_header(file)
    check_size(*image.size)
    scale = _scale(image, at_least)
    if image.format == "HEIF":
        containers.check_whole(file, "picture")
        light = image.info.get("nclx_profile", {})
        thumbnail = previews.of_heif(file, at_least) if scale > 1 else None
        return hdr.as_standard(_decoded(thumbnail or image, at_least), light.get("transfer_characteristics"))
    if scale > 1 and isinstance(image, jpeg.Jpeg) and (preview := previews.of_jpeg(image, at_least)):
        return upright_rgb(preview, 1, orientation_of(image))
    if scale > 1 and png.is_too_large_to_hold(image):
        return png.reduced(file, image, scale)
    return _decoded(image, at_least)


def _from_raw(file: IO[bytes], at_least: int) -> Image.Image:
    failure = None
    for image, orientation in raw.pictures(file, at_least):
        try:
            return _decoded(image, at_least, orientation, is_preview=True)
        except ValueError as error:
            failure = error
    raise ValueError(f"the RAW file's preview cannot be read: {failure}")


def _decoded(
    image: Image.Image, at_least: int, orientation: int | None = None, is_preview: bool = False
) -> Image.Image:
    check_size(*image.size)
    scale, held = _scale(image, at_least, is_preview), image.width * image.height
    if scale > 1 and isinstance(image, jpeg.Jpeg):
        is_progressive = image.info.get("progressive")
        image = image.block_means() if is_progressive and scale == 8 else image
        if image.draft("RGB", (at_least, at_least)):
            # A progressive JPEG is held at full size until its last scan, whatever scale is asked for.
            scale, held = 1, held if is_progressive else image.width * image.height
    with decoding(held):
        try:
            if _is_animation(image):
                _seek_middle(image)
            image.load()
        except DAMAGE as error:
            check_memory(image)
            if not (isinstance(image, jpeg.Jpeg) and (whole := _without_end_marker(image))):
                raise ValueError(f"the picture is damaged or truncated: {error}") from error
            image = whole
        return upright_rgb(image, scale, orientation)


def _without_end_marker(failed: jpeg.Jpeg) -> ImageFile.ImageFile | None:
    """The picture, at the scale of the `failed` attempt, if the file lacks nothing else."""
    file, attempts = failed.file, []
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
    with moving_callers_file:  # one lazily opened image may be handed to several threads
        file = getattr(image, "fp", None)
        reducible = scale > 1 and isinstance(image, JpegImagePlugin.JpegImageFile) and not image.decoderconfig
        is_main = image.info.get("primary", image.tell() == 0)
        if file and is_main and (reducible or _is_whole_heif(image) or _is_animation(image)):
            # Fresh from Image.open, it stands for its file. Reducing or seeking it would alter it.
            content = _own(file)
        else:
            content = None
            image.load()
        orientation = orientation_of(image)
    return _from_file(content, at_least) if content else upright_rgb(image, scale, orientation)


def _scale(image: Image.Image, at_least: int, is_preview: bool = False) -> int:
    """The factor by which a JPEG of this size is reduced. Other formats follow it, to match their JPEG."""
    if image.width * image.height <= REDUCED_DECODING_PIXELS and not is_preview:
        return 1
    return next((scale for scale in (8, 4, 2) if min(image.size) // at_least >= scale), 1)


def _is_whole_heif(image: Image.Image) -> bool:
    return image.format == "HEIF" and max(image.size) not in image.info.get("thumbnails", ())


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
