"""The bytes that code the picture in a PNG, WebP, HEIC or AVIF file, without those of its metadata."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_PICTURE_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"fdAT")
_WEBP_PICTURE_CHUNKS = (b"VP8 ", b"VP8L", b"ALPH", b"ANMF")
_HEIF_METADATA_ITEMS = (b"Exif", b"mime", b"uri ")
_MAX_META_BYTES = 2**22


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
            yield from _span(file, file.tell(), length)


def webp_parts(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(12)
    while len(heading := file.read(8)) == 8:
        length = int.from_bytes(heading[4:], "little")
        end = file.tell() + length + length % 2
        if heading[:4] in _WEBP_PICTURE_CHUNKS:
            yield from _span(file, file.tell(), length)
        file.seek(end)


def heif_parts(file: IO[bytes]) -> Iterator[bytes]:
    """Nothing if its tables are missing or cut short."""
    with suppress(IndexError, EOFError):
        for _, start, length in sorted(_heif_spans(file)):
            yield from _span(file, start, length)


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
    found = []
    file.seek(position)
    while len(heading := file.read(8)) == 8:
        length = int.from_bytes(heading[:4])
        length = int.from_bytes(file.read(8)) if length == 1 else length
        if length < 8:
            break
        position += length
        if heading[4:] == kind:
            found.append(file.read(min(position - file.tell(), _MAX_META_BYTES)))
        file.seek(position)
    return found


def _span(file: IO[bytes], start: int, length: int) -> Iterator[bytes]:
    file.seek(start)
    while length and (block := file.read(min(length, 2**20))):
        length -= len(block)
        yield block
