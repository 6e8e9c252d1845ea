"""JPEG XL, which needs the `jxl` extra."""

import io
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from typing import IO

from PIL import Image

from captioner.errors import how_to_install
from captioner.images import containers
from captioner.images.jpeg import Jpeg
from captioner.images.pixels import check_size, decoding
from captioner.images.spans import blocks, length_of, read_at

_BARE = b"\xff\x0a"
SIGNATURES = (_BARE, b"\0\0\0\x0cJXL \r\n\x87\n")
_RATIOS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))
_MAX_METADATA_BYTES = 2**22


def is_installed() -> bool:
    return find_spec("pillow_jxl") is not None


def decoded(file: IO[bytes]) -> Image.Image:
    """Upright; or, for a JPEG that was packed without loss, that JPEG, which is yet to be decoded."""
    if not is_installed():
        raise ValueError(f"JPEG XL needs an extra. {how_to_install('jxl')}")
    from pillow_jxl import Decoder  # its Pillow plugin would decode the picture to tell its size

    width, height = _size(file)
    check_size(width, height)
    with decoding(3 * width * height):  # it holds several copies
        try:
            is_jpeg, header, content, *_ = Decoder(num_threads=0)(read_at(file, 0, length_of(file)))
        except (RuntimeError, ValueError) as error:
            raise ValueError("the picture is damaged or truncated") from error
        if is_jpeg:
            return Jpeg(io.BytesIO(content))
        return Image.frombytes(header.mode.replace("F;16", "F"), (header.width, header.height), content)


def picture_parts(file: IO[bytes]) -> Iterator[bytes]:
    if read_at(file, 0, 2) == _BARE:
        yield from blocks(file, 0, length_of(file))
        return
    for box in containers.boxes(file):
        if box.kind in (b"jxlc", b"jxlp"):
            counter = 4 if box.kind == b"jxlp" else 0
            yield from blocks(file, box.start + counter, box.length - counter)


def _size(file: IO[bytes]) -> tuple[int, int]:
    """ISO/IEC 18181-1, SizeHeader."""
    start = b""
    for part in picture_parts(file):
        if len(start := start + part[:11]) >= 11:
            break
    if not start.startswith(_BARE):
        raise ValueError("the JPEG XL header is damaged or truncated")
    bits = int.from_bytes(start[2:], "little")

    def take(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return value

    is_small = take(1)

    def side() -> int:
        return 8 * (take(5) + 1) if is_small else take((9, 13, 18, 30)[take(2)]) + 1

    height, ratio = side(), take(3)
    return height * _RATIOS[ratio - 1][0] // _RATIOS[ratio - 1][1] if ratio else side(), height


def metadata(file: IO[bytes]) -> containers.Metadata:
    found: dict[bytes, bytes] = {}
    for kind, start, length in containers.boxes(file):
        if kind in (b"Exif", b"xml ", b"brob"):
            content = read_at(file, start, min(length, _MAX_METADATA_BYTES))
            found.setdefault(*((content[:4], _unpacked(content[4:])) if kind == b"brob" else (kind, content)))
    exif = found.get(b"Exif", b"")
    if not exif.startswith((b"II", b"MM")):  # some programs leave out the offset that should come first
        exif = exif[4 + int.from_bytes(exif[:4]) :]
    return containers.Metadata(file, exif, found.get(b"xml ", b""))


def _unpacked(content: bytes) -> bytes:
    with suppress(ImportError):  # without the extra, the picture fails with a message
        import brotli

        with suppress(brotli.error):
            return brotli.Decompressor().process(content, output_buffer_limit=_MAX_METADATA_BYTES)
    return b""
