"""The chunks of PNG and WebP, and the boxes of HEIC, AVIF, CR3, JPEG XL and MP4."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple

from PIL import ImageFile

from captioner.images.spans import blocks, length_of, read_at

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_PICTURE_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"fdAT")
_WEBP_PICTURE_CHUNKS = (b"VP8 ", b"VP8L", b"ALPH", b"ANMF")
_HEIF_METADATA_ITEMS = (b"Exif", b"mime", b"uri ")
_MAX_META_BYTES = 2**22
_MOST_BOXES = 2**16
_XMP_BOX = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")


class Box(NamedTuple):
    kind: bytes
    """Four letters, or the 16 bytes of a `uuid` box."""
    start: int
    length: int
    """Of its content, as it states it."""


class Metadata(ImageFile.ImageFile):
    """EXIF and XMP from a file of boxes, where Pillow's images have them. It has no picture to load."""

    def __init__(self, file: IO[bytes], exif: bytes = b"", xmp: bytes = b"") -> None:
        super().__init__(file)
        self.info["exif"] = exif
        self.info["xmp"] = xmp or content_of(file, _XMP_BOX) or content_of(file, b"moov", b"udta", b"XMP_")

    def _open(self) -> None:
        self._mode, self._size = "RGB", (1, 1)


def png_chunks(file: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    """Each one's kind and length, with the file at the start of its content."""
    file.seek(len(PNG_SIGNATURE))
    while len(heading := file.read(8)) == 8 and heading[4:] != b"IEND":
        length, kind = struct.unpack(">I4s", heading)
        end = file.tell() + length + 4  # with its checksum
        yield kind, length
        file.seek(end)


def png_parts(file: IO[bytes]) -> Iterator[bytes]:
    for kind, length in png_chunks(file):
        if kind in _PNG_PICTURE_CHUNKS:
            yield from blocks(file, file.tell(), length)


def webp_parts(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(12)
    while len(heading := file.read(8)) == 8:
        length = int.from_bytes(heading[4:], "little")
        end = file.tell() + length + length % 2
        if heading[:4] in _WEBP_PICTURE_CHUNKS:
            yield from blocks(file, file.tell(), length)
        file.seek(end)


def heif_parts(file: IO[bytes]) -> Iterator[bytes]:
    """Nothing if its tables are missing or cut short."""
    with suppress(IndexError, EOFError):
        for _, start, length in sorted(_heif_spans(file)):
            yield from blocks(file, start, length)


def _heif_spans(file: IO[bytes]) -> set[tuple[int, int, int]]:
    """The items that are not metadata, by the tables of ISO/IEC 14496-12, sections 8.11.3 and 8.11.6."""
    meta = io.BytesIO(_boxes(file, 0, b"meta")[0])
    information = _boxes(meta, 4, b"iinf")[0]
    metadata = set()
    for entry in _boxes(io.BytesIO(information), 8 if information[0] else 6, b"infe"):
        end = 8 if entry[0] > 2 else 6
        if entry[end + 2 : end + 6] in _HEIF_METADATA_ITEMS:
            metadata.add(int.from_bytes(entry[4:end]))
    locations = io.BytesIO(_boxes(meta, 4, b"iloc")[0])

    def number(size: int) -> int:
        if len(content := locations.read(size)) < size:
            raise EOFError
        return int.from_bytes(content)

    version = number(4) >> 24
    (offset_size, length_size), (base_size, index_size) = divmod(number(1), 16), divmod(number(1), 16)
    id_size, spans = 4 if version > 1 else 2, set()
    for _ in range(number(id_size)):
        item, in_file = number(id_size), not (version and number(2) & 15)
        _, base = number(2), number(base_size)
        for _ in range(number(2) if length_size else 0):
            _, offset, length = number(index_size if version else 0), number(offset_size), number(length_size)
            if in_file and item not in metadata:
                spans.add((item, base + offset, length))
    return spans


def _boxes(file: IO[bytes], position: int, kind: bytes) -> list[bytes]:
    """The content of each box of one kind."""
    return [_content(file, box) for box in boxes(file, position) if box.kind == kind]


def boxes(file: IO[bytes], position: int = 0, end: int | None = None) -> Iterator[Box]:
    end = length_of(file) if end is None else end
    for _ in range(_MOST_BOXES):
        if position >= end or len(heading := read_at(file, position, 32)) < 8:
            return
        length, kind, used = int.from_bytes(heading[:4]), heading[4:8], 8
        if length == 1:
            length, used = int.from_bytes(heading[8:16]), 16
        if kind == b"uuid":
            kind, used = heading[used : used + 16], used + 16
        length = length or end - position  # 0 means "to the end"
        if length < used:
            return
        yield Box(kind, position + used, length - used)
        position += length


def find(file: IO[bytes], *kinds: bytes) -> Box | None:
    """The first box of the last kind, within those of the kinds before it."""
    box: Box | None = Box(b"", 0, length_of(file))
    for kind in kinds:
        box = box and next(
            (b for b in boxes(file, box.start, box.start + box.length) if b.kind == kind), None
        )
    return box


def content_of(file: IO[bytes], *kinds: bytes) -> bytes:
    box = find(file, *kinds)
    return _content(file, box) if box else b""


def _content(file: IO[bytes], box: Box) -> bytes:
    return read_at(file, box.start, min(box.length, _MAX_META_BYTES))


def check_whole(file: IO[bytes], what: str) -> None:
    """Decoders fill in what is missing, or never come to it. The box that holds it states its length."""
    for box in boxes(file):
        if box.kind == b"mdat" and (missing := box.start + box.length - length_of(file)) > 0:
            raise ValueError(f"the {what} is damaged or truncated: {missing:,} bytes are missing")
