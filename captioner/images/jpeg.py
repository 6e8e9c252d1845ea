"""What Pillow's JPEG reader cannot be asked: to pass its size guard, or to decode only part of a file."""

import io
import re
import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import IO, NamedTuple

import numpy as np
from PIL import JpegImagePlugin

from captioner.images.spans import blocks, length_of, read_at

SIGNATURE, END = b"\xff\xd8", b"\xff\xd9"
_SCAN, _COMMENT, _QUANTIZATION = 0xDA, 0xFE, 0xDB
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_APPLICATIONS = range(0xE0, 0xF0)
# Not a stuffed zero, a restart, a start or padding, none of which has a length.
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_IS_MARKER = np.array([bool(_MARKER.match(bytes([0xFF, second]))) for second in range(256)])
_BLOCK = 1 << 17
# Coded data that starts with ones, where libjpeg would assume zeros, and that fills any restart interval.
_FILLER = b"".join(b"\xff\0" + bytes(range(254, 0, -3)) + bytes([0xFF, 0xD0 + n % 8]) for n in range(16))


class Segment(NamedTuple):
    marker: int
    start: int
    """The offset of its body, after the marker and the length."""
    body: bytes

    @property
    def is_metadata(self) -> bool:
        return self.marker in _APPLICATIONS or self.marker == _COMMENT


def _next_marker(file: IO[bytes]) -> int | None:
    """Moves past it, and past any coded data or junk before it."""
    size = 2  # in a sound header it comes at once
    while len(block := file.read(size)) > 1:
        if (size < _BLOCK or _has_marker(block)) and (found := _MARKER.search(block)):
            file.seek(found.end() - len(block), io.SEEK_CUR)
            return found[0][1]
        file.seek(-1, io.SEEK_CUR)
        size = min(16 * size, _BLOCK)
    return None


def _has_marker(block: bytes) -> bool:
    """Several times as fast as the search, which matters over a camera's megabytes of coded data."""
    values = np.frombuffer(block, np.uint8)
    seconds = values[1:][(values[:-1] == 0xFF) & (values[1:] >= 0xC0)]
    return bool(_IS_MARKER[seconds].any())


def segments(file: IO[bytes]) -> Iterator[Segment]:
    """Those of the first picture, with the end marker if it is there. The file must stay where it is left."""
    file.seek(len(SIGNATURE))
    while marker := _next_marker(file):
        if marker == END[1]:
            yield Segment(marker, file.tell(), b"")
            return
        length = max(int.from_bytes(file.read(2)) - 2, 0)
        yield Segment(marker, file.tell(), file.read(length))


def picture_parts(file: IO[bytes]) -> Iterator[bytes]:
    """The tables and the coded data: all but the metadata, and whatever follows the first picture."""
    start = None
    for segment in segments(file):
        if start is None and not segment.is_metadata:
            yield segment.body
            start = file.tell() if segment.marker == _SCAN else None
        elif start is not None and segment.marker == END[1]:
            length = segment.start - len(END) - start
            break
    else:
        length = length_of(file)
    if start is not None:
        yield from blocks(file, start, length)


class Jpeg(JpegImagePlugin.JpegImageFile):
    """A JPEG of any size.

    Pillow checks the size while it parses the header, against a limit that refuses phone photos and that
    belongs to the whole process. So it parses a copy of the header which states one pixel.
    """

    def _open(self) -> None:
        file = self.fp
        assert file is not None
        frames = []
        for segment in segments(file):
            if segment.marker in _FRAMES:
                frames.append(segment)
            elif segment.marker == _SCAN:
                break
        else:
            raise EOFError("the file ends before its picture starts")
        length = file.tell()
        file.seek(0)
        header = bytearray(file.read(length))
        for frame in frames:
            header[frame.start + 1 : frame.start + 5] = struct.pack(">HH", 1, 1)
        self.fp = io.BytesIO(header)
        super()._open()
        height, width = struct.unpack_from(">HH", frames[-1].body, 1)
        self.fp, self._size = file, (width, height)
        self.file, self._frame = file, frames[-1]
        self.working_bytes = self._coefficient_bytes() if self.info.get("progressive") else 0
        """What libjpeg holds beside the pixels, at whatever scale the picture is decoded."""

    @property
    def is_lossless(self) -> bool:
        return self._frame.marker & 3 == 3

    def top(self, rows: int) -> "Jpeg":
        """So many of its first rows, which cost only their share to decode."""
        # Rows that are busier than this allows for come out grey.
        generous = self._frame.start + 4 * length_of(self.file) * rows // self.height + 2**16
        content = bytearray(read_at(self.file, 0, generous))
        struct.pack_into(">H", content, self._frame.start + 1, rows)
        return Jpeg(io.BytesIO(content + END))

    def block_means(self) -> "Jpeg":
        """A progressive JPEG with only the scans that an eighth of its size needs; itself if it is cut."""
        kept = [SIGNATURE]
        for (marker, start, body), following in pairwise(list(segments(self.file))):
            if marker == _QUANTIZATION and len(body) >= 65 and body[0] < 16:
                # libjpeg blurs a picture whose later scans are missing, unless a table holds a zero.
                body = body[:2] + b"\0" + body[3:]
            heading = struct.pack(">BBH", 0xFF, marker, len(body) + 2)
            if marker != _SCAN:
                kept += [heading, body]
            elif body[-3:-2] == b"\0":
                end = following.start - (2 if following.marker == END[1] else 4)
                kept += [heading, read_at(self.file, start, end - start)]
            if following.marker == END[1]:
                return Jpeg(io.BytesIO(b"".join([*kept, END])))
        return self

    def _coefficient_bytes(self) -> int:
        samples = [across * down for _, across, down, _ in self.layer]
        return 2 * self.width * self.height * sum(samples) // max(*samples, 1)


def endings(file: IO[bytes]) -> tuple[bytes, ...]:
    """Two ways to finish a file that has all its scans but no end marker; for any other file, none.

    Given the marker, libjpeg makes up whatever is missing before it, in silence. If nothing is, it reads
    none of the filler in the second ending, and both give the same pixels.
    """
    unfinished: set[tuple[int, int]] = set()
    for marker, _, body in segments(file):
        if marker == END[1]:
            return ()
        if marker in _FRAMES:
            unfinished = {(component, index) for component in body[6::3] for index in range(64)}
        elif marker == _SCAN and len(body) > 3 and not body[-1] & 0x0F:  # it holds the lowest bit
            first, last = body[-3:-1]
            unfinished -= {(component, i) for component in body[1:-3:2] for i in range(first, last + 1)}
    return () if unfinished else (END, _FILLER + END)
