"""The directories of a TIFF file, which is also what most RAW files are."""

from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from PIL import ExifTags, TiffImagePlugin

from captioner.images.pixels import DAMAGE
from captioner.images.spans import blocks, length_of, read_at

Directory = TiffImagePlugin.ImageFileDirectory_v2
Tag = ExifTags.Base

_MOST_DIRECTORIES = 32
_DESCRIBING = (
    Tag.ImageWidth,
    Tag.ImageLength,
    Tag.BitsPerSample,
    Tag.PhotometricInterpretation,
    Tag.ColorMap,
)


def directories(file: IO[bytes]) -> Iterator[Directory]:
    """The main one first, and then those that it leads to. A damaged link leads nowhere."""
    header = read_at(file, 0, 16)
    if header[:4] != b"II+\0":  # Olympus and Panasonic put numbers of their own in place of TIFF's 42
        header = (b"II*\0" if header.startswith(b"II") else b"MM\0*") + header[4:8]
    offsets, length = [Directory(header).next], length_of(file)
    for offset in offsets:
        directory = Directory(header)
        with suppress(*DAMAGE):
            if 8 <= offset < length:
                file.seek(offset)
                directory.load(file)
                links = dict.fromkeys([*numbers(directory, Tag.SubIFDs), directory.next])
                offsets += [each for each in links if each not in offsets][: _MOST_DIRECTORIES - len(offsets)]
                yield directory


def numbers(directory: Directory, tag: int) -> list[int]:
    value = directory.get(tag)
    return [each for each in (value if isinstance(value, tuple) else [value]) if isinstance(each, int)]


def picture_spans(directory: Directory) -> list[tuple[int, int]]:
    """The start and length of each strip or tile."""
    starts = numbers(directory, Tag.TileOffsets) or numbers(directory, Tag.StripOffsets)
    lengths = numbers(directory, Tag.TileByteCounts) or numbers(directory, Tag.StripByteCounts)
    return list(zip(starts, lengths, strict=False))


def picture_parts(file: IO[bytes]) -> Iterator[bytes]:
    """The first page as it is coded. Nothing if its tables are missing, or claim more than the file holds."""
    directory = next(directories(file), Directory())
    spans = picture_spans(directory)
    if 0 < sum(length for _, length in spans) <= length_of(file):
        yield str([directory.get(tag) for tag in _DESCRIBING]).encode()
        for start, length in spans:
            yield from blocks(file, start, length)


class Tags(TiffImagePlugin.TiffImageFile):
    """The main directory's metadata, whether or not Pillow could decode its picture."""

    def _open(self) -> None:
        assert self.fp is not None
        self.tag_v2 = next(directories(self.fp), Directory())
        self._mode, self._size = "RGB", (1, 1)
        if Tag.XMLPacket in self.tag_v2:
            packet = self.tag_v2[Tag.XMLPacket]
            self.info["xmp"] = packet[0] if isinstance(packet, tuple) and len(packet) == 1 else packet
