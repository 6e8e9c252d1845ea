"""The formats that are read, and their headers."""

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

from captioner.images import containers, jxl, raw, video
from captioner.images.jpeg import Jpeg
from captioner.images.pixels import DAMAGE, MAX_PIXELS
from captioner.images.spans import read_at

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
_RAW = (
    ".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .fff .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef .raf .rw2"
    " .rwl .sr2 .srf .srw"
)
_VIDEO = ".3gp .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .webm .wmv"
RAW_SUFFIXES, VIDEO_SUFFIXES = frozenset(_RAW.split()), frozenset(_VIDEO.split())

EXTRAS = {"video": "video", "JPEG XL": "jxl"}
"""The extra that reads each kind of file."""
NOT_INSTALLED = {
    suffix: kind
    for kind, module, suffixes in (("video", video, VIDEO_SUFFIXES), ("JPEG XL", jxl, [".jxl"]))
    for suffix in (() if module.is_installed() else suffixes)
}
"""The kind of each extension whose extra is missing."""
PHOTO_SUFFIXES = frozenset(
    {*" ".join(SUFFIXES_BY_FORMAT.values()).split(), ".jxl", *RAW_SUFFIXES, *VIDEO_SUFFIXES}
    - set(NOT_INSTALLED)
)
"""Of all that can be captioned here."""

# About what the decoders of WebP, AVIF and HEIC hold for each pixel.
_WORKING_BYTES = 12


def photo_format(path: str) -> str | None:
    """The format that a regular file's header shows, whatever its name; None if it is not one of ours."""
    with suppress(Exception), open(path, "rb") as file:  # noqa: PTH123
        return kind_of(file) or read_header(file).format
    return None


def kind_of(file: IO[bytes]) -> str | None:
    """ "RAW", "JXL" or "VIDEO", which Pillow does not decode; None for any other file."""
    start = read_at(file, 0, 30)
    if raw.is_raw(file, start):  # most are TIFFs too, in which Pillow would find only a thumbnail
        return "RAW"
    if start.startswith(jxl.SIGNATURES):
        return "JXL"
    return "VIDEO" if not _accepting(start) and video.demuxer(file) else None


def _accepting(start: bytes) -> list[str]:
    return [
        name for name in SUFFIXES_BY_FORMAT if (accepts := Image.OPEN[name][1]) and accepts(start) is True
    ]


def read_header(file: IO[bytes]) -> ImageFile.ImageFile:
    """`Image.open` without its size guard, which refuses phone photos. `check_size` takes its place.

    For the files of `kind_of`, the image has only their metadata.
    """
    if kind := kind_of(file):
        return {"RAW": raw.metadata, "JXL": jxl.metadata, "VIDEO": containers.Metadata}[kind](file)
    start = read_at(file, 0, 30)
    cause = "not a JPEG, PNG, WebP, AVIF, HEIC, JPEG XL, GIF, TIFF, BMP, RAW or video file"
    for name in _accepting(start):
        file.seek(0)
        try:
            return Jpeg(file) if name == "JPEG" else Image.OPEN[name][0](file, "")
        except DAMAGE:  # AVIF and HEIF share a signature, so the next format may still read it
            if name == "WEBP":  # its decoder takes its memory as the header is read
                _reserve(_WORKING_BYTES * min(_webp_pixels(start), MAX_PIXELS))
            cause = f"the {name} header is damaged or truncated"
    raise ValueError(cause if start else "the file is empty")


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
