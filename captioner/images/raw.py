"""A camera's RAW file, through the JPEG that the camera made of it wherever there is one."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, TYPE_CHECKING, BinaryIO, NamedTuple, cast

from PIL import Image, ImageFile

from captioner.images import containers, jpeg, tiff
from captioner.images.jpeg import Jpeg
from captioner.images.pixels import DAMAGE, array_to_image, check_size, decoding, orientation_of
from captioner.images.previews import has_shape_of, preview_at
from captioner.images.spans import length_of, read_at, window
from captioner.images.tiff import Tag

if TYPE_CHECKING:
    import rawpy

PREVIEW_SIDE = 224
"""Anything smaller is only an icon."""

_TIFFS = (b"II*\0", b"MM\0*")
_ORFS = (b"IIRO", b"IIRS", b"MMOR")
_ORF_AND_RW2 = (*_ORFS, b"IIU\0")
_RAF, _CR3 = b"FUJIFILM", b"ftypcrx "
# CR2, CRW, IIQ, MRW and X3F follow, each by its offset and its bytes.
_SIGNATURES = [
    *((0, each) for each in (*_ORF_AND_RW2, _RAF)),
    *[(4, _CR3), (8, b"CR\2\0"), (6, b"HEAPCCDR"), (8, b"IIII"), (0, b"\0MRM"), (0, b"FOVb")],
]
_SENSOR_DATA = {32803, 34892}  # photometric interpretations: a colour filter array, and linear RAW
_JPEG_COMPRESSIONS, _SONY_COMPRESSION = (6, 7), 32767
_CR3_TAGS = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
_CR3_PREVIEW = bytes.fromhex("eaf42b5e1c984b88b9fbb7dc406e4d16")
_MOST_PIXELS_A_BYTE = 200
_DAMAGED = "the RAW file is damaged or truncated"
_ORIENTATIONS_BY_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)


class Picture(NamedTuple):
    image: Image.Image
    orientation: int


def is_raw(file: IO[bytes], start: bytes) -> bool:
    if any(start.startswith(signature, offset) for offset, signature in _SIGNATURES):
        return True
    if not start.startswith(_TIFFS) or len(start) < 8:
        return False
    directories = tiff.directories(file)
    main = next(directories, tiff.Directory())
    is_a_stand_in = main.get(Tag.NewSubfileType) == 1 or Tag.ImageWidth not in main
    return (
        Tag.DNGVersion in main
        or (is_a_stand_in and Tag.Make in main and (Tag.SubIFDs in main or Tag.DNGPrivateData in main))
        or any(each.get(Tag.PhotometricInterpretation) in _SENSOR_DATA for each in (main, *directories))
    )


def metadata(file: IO[bytes]) -> ImageFile.ImageFile:
    """An image with the file's EXIF and XMP, which is not to be loaded."""
    start = read_at(file, 0, 92)
    with suppress(*DAMAGE):
        if start.startswith(_TIFFS + _ORF_AND_RW2):
            return tiff.Tags(file)
        if start.startswith(_RAF):
            return Jpeg(window(file, *struct.unpack_from(">II", start, 84)))
        if start.startswith(_CR3, 4):
            return containers.Metadata(file, containers.content_of(file, b"moov", _CR3_TAGS, b"CMT1"))
    return containers.Metadata(file)


def pictures(file: IO[bytes], at_least: int) -> Iterator[Picture]:
    """The ways to see it with `at_least` pixels a side, the cheapest first."""
    _check_whole(file)
    small = []
    for picture in previews(file):
        if min(picture.image.size) >= at_least:
            yield picture
        else:
            small.append(picture)
    try:
        yield Picture(_developed(file, at_least), 1)
    except ValueError:
        # A camera that is newer than LibRaw still has its preview, though a region would like a larger one.
        largest = max(small, key=lambda picture: min(picture.image.size), default=None)
        if not largest or min(largest.image.size) < PREVIEW_SIDE:
            raise
        yield largest


def previews(file: IO[bytes]) -> Iterator[Picture]:
    """The smallest first.

    LibRaw offers only the largest, which may cost five times as much, so the file's own tables come first.
    """
    found = [each for span in _listed_previews(file) if (each := preview_at(file, *span))]
    if found:
        found.sort(key=lambda each: each.width * each.height)
        orientation = orientation_of(metadata(file))
        yield from (_turned(each, orientation) for each in found if has_shape_of(each, found[-1]))
    largest = None
    with suppress(*DAMAGE), _libraw(file) as raw:
        content = raw.extract_thumb().data
        image = Jpeg(io.BytesIO(content)) if isinstance(content, bytes) else array_to_image(content)
        largest = _turned(image, _ORIENTATIONS_BY_FLIP[raw.sizes.flip & 7])
    if largest:
        yield largest


def picture_parts(file: IO[bytes]) -> Iterator[bytes]:
    """Those of its preview. Nothing if it has no JPEG."""
    for image, _ in previews(file):
        if isinstance(image, Jpeg) and min(image.size) >= PREVIEW_SIDE:
            yield from jpeg.picture_parts(image.file)
            return


def _listed_previews(file: IO[bytes]) -> Iterator[tuple[int, int]]:
    start = read_at(file, 0, 12)
    if start.startswith(_CR3, 4) and (box := containers.find(file, _CR3_PREVIEW)):
        yield box.start + 32, box.length - 32  # after the box's counter and the heading of PRVW
    elif start.startswith(_TIFFS):
        for directory in tiff.directories(file):
            offsets, lengths = (
                tiff.numbers(directory, tag) for tag in (Tag.JpegIFOffset, Tag.JpegIFByteCount)
            )
            yield from zip(offsets, lengths, strict=False)
            if (
                directory.get(Tag.Compression) in _JPEG_COMPRESSIONS
                and directory.get(Tag.PhotometricInterpretation) not in _SENSOR_DATA
                and directory.get(Tag.NewSubfileType, 0) in (0, 1)  # the others are masks and gain maps
                and len(spans := tiff.picture_spans(directory)) == 1
            ):
                yield spans[0]


def _turned(image: Image.Image, orientation: int) -> Picture:
    """Sensors are wider than they are tall, so a tall preview has been made upright already."""
    return Picture(image, 1 if orientation > 4 and image.height > image.width else orientation)


def _developed(file: IO[bytes], at_least: int) -> Image.Image:
    with _libraw(file) as raw:
        width, height = raw.sizes.width, raw.sizes.height
        check_size(width, height)
        if width * height > _MOST_PIXELS_A_BYTE * length_of(file):  # LibRaw would make up the rest
            raise ValueError(_DAMAGED)
        with decoding(3 * width * height):  # it holds several 16-bit copies
            half_size = min(width, height) >= 2 * at_least
            return array_to_image(raw.postprocess(half_size=half_size, use_camera_wb=True))


def _check_whole(file: IO[bytes]) -> None:
    """The previews come first, so they outlast a copy that was cut short."""
    start, end = read_at(file, 0, 108), 0
    if start.startswith(_CR3, 4):
        containers.check_whole(file, "RAW file")
    elif start.startswith(_RAF):
        end = int.from_bytes(start[100:104]) + int.from_bytes(start[104:])
    elif start.startswith(_TIFFS + _ORFS):
        end = max(map(_least_end, tiff.directories(file)), default=0)
    if end > length_of(file):
        raise ValueError(f"{_DAMAGED}: its end is missing")


def _least_end(directory: tiff.Directory) -> int:
    """Some makers state their sensor data's length before compression, so it is trusted only so far."""
    spans = tiff.picture_spans(directory)
    is_trusted = directory.get(Tag.Compression) not in (1, _SONY_COMPRESSION)
    return max((start + (length if is_trusted else length // 4) for start, length in spans), default=0)


@contextmanager
def _libraw(file: IO[bytes]) -> Iterator["rawpy.RawPy"]:
    import rawpy

    try:
        with rawpy.RawPy() as raw:
            path = getattr(file, "name", None)
            if isinstance(path, str) and path.isprintable():  # it reads only what it needs, given UTF-8
                raw.open_file(path)
            else:
                file.seek(0)
                raw.open_buffer(cast("BinaryIO", file))
            yield raw
    except rawpy.LibRawUnsufficientMemoryError as error:
        raise MemoryError from error
    except rawpy.LibRawFileUnsupportedError as error:
        raise ValueError(f"{_DAMAGED}, or from a camera that LibRaw does not know") from error
    except (rawpy.LibRawError, OSError, EOFError, SyntaxError) as error:
        raise ValueError(_DAMAGED) from error
