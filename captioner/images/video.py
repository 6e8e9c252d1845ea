"""A frame that stands for a video. This needs the `video` extra."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from itertools import dropwhile, islice
from typing import IO, TYPE_CHECKING

import numpy as np
from PIL import Image

from captioner.errors import how_to_install
from captioner.images import containers, hdr
from captioner.images.pixels import MAX_PIXELS, check_size, contrast, upright_rgb
from captioner.images.spans import read_at

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream
    from av.container import InputContainer

# FFmpeg is told the format, from this list. Left to guess, it follows playlists to other files and to URLs.
_DEMUXERS = {
    **{(4, box): "mov" for box in (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip", b"pnot")},
    (0, b"\x1a\x45\xdf\xa3"): "matroska",
    (8, b"AVI "): "avi",
    (0, b"\x30\x26\xb2\x75\x8e\x66\xcf\x11"): "asf",
    (0, b"FLV\x01"): "flv",
    (0, b"\0\0\1\xba"): "mpeg",
    (0, b"\0\0\1\xb3"): "mpegvideo",
}
_PLACES = (0.5, 0.25, 0.75, 0, -1)
"""Shares of its length, in the order in which they are tried. Seeking to 0 may miss the first frame."""
_OPENING = 0.1
"""The share that may be a title or a fade."""
_ENOUGH_CONTRAST = 10
_SAMPLED_BYTES = 2**17
# From a key frame, later ones are reached only by decoding all between. These bound that work at each place.
_MOST_PIXELS, _MOST_FRAMES, _FRAMES_BETWEEN_LOOKS = 200_000_000, 300, 10
# By the signs of the first two rows and columns of the display matrix.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}


def is_installed() -> bool:
    return find_spec("av") is not None


def demuxer(file: IO[bytes]) -> str | None:
    """FFmpeg's name for its container, if it is one of ours."""
    start = read_at(file, 0, 4 * 192)
    if start.startswith((b"ftypM4A", b"ftypM4B"), 4):  # sound
        return None
    for (offset, signature), name in _DEMUXERS.items():
        if start.startswith(signature, offset):
            return name
    return "mpegts" if b"GGGG" in (start[:752:188], start[4::192]) else None  # each packet starts so


def frame(file: IO[bytes], at_least: int) -> Image.Image:
    """The first frame near the middle that is not black or blank; or else the least blank one."""
    best, most = None, -1.0
    with _opened(file) as (container, stream):
        for candidate in _candidates(container, stream):
            image = _as_image(candidate, stream, at_least)
            if (found := contrast(image)) > most:
                best, most = image, found
            if most >= _ENOUGH_CONTRAST:
                break
    if best is None:
        raise ValueError("the video is damaged or truncated: no frame can be decoded")
    return best


def picture_parts(file: IO[bytes]) -> Iterator[bytes]:
    """Its length, and what is coded at each place. Reading a whole video would take too long."""
    with _opened(file) as (container, stream):
        yield f"{float((stream.duration or 0) * (stream.time_base or 0)):.1f}".encode()
        for place in _PLACES:
            sampled = 0
            for packet in islice(_packets(container, stream, place), _MOST_FRAMES):
                yield bytes(packet)
                if (sampled := sampled + packet.size) > _SAMPLED_BYTES:
                    break


@contextmanager
def _opened(file: IO[bytes]) -> Iterator[tuple["InputContainer", "VideoStream"]]:
    if not is_installed():
        raise ValueError(f"video needs an extra. {how_to_install('video')}")
    import av

    if (name := demuxer(file)) == "mov":
        containers.check_whole(file, "video")
    file.seek(0)
    limit = {"max_pixels": str(MAX_PIXELS)}
    # To learn about the streams it would decode frames, which costs as much as the one that is wanted.
    options = {"protocol_whitelist": "none", "skip_frame": "all", **limit}
    try:
        with av.open(file, "r", format=name, options=options) as container:
            cover = av.stream.Disposition.attached_pic
            streams = [s for s in container.streams.video if s.codec_context and not s.disposition & cover]
            if not streams:
                raise ValueError("the file has no video track that can be decoded")
            stream = max(streams, key=lambda each: each.codec_context.width)
            stream.codec_context.options = {**limit}
            stream.codec_context.thread_count = 1  # photos are already shared among the cores
            yield container, stream
    except av.error.MemoryError as error:
        raise MemoryError from error
    except av.FFmpegError as error:
        raise ValueError(f"the video is damaged or truncated: {error.strerror}") from error


def _timestamp(container: "InputContainer", stream: "VideoStream", share: float) -> int:
    length = stream.duration or (container.duration or 0) / 1e6 / (stream.time_base or 1)
    return (stream.start_time or 0) + int(share * length)


def _packets(container: "InputContainer", stream: "VideoStream", place: float) -> Iterator["Packet"]:
    """From a key frame near the place."""
    import av

    with suppress(av.FFmpegError):  # without an index, it goes on from where it is
        container.seek(_timestamp(container, stream, place), stream=stream)
    with suppress(av.FFmpegError):
        yield from dropwhile(lambda packet: not packet.is_keyframe, container.demux(stream))


def _frames(packets: Iterator["Packet"]) -> Iterator["VideoFrame"]:
    import av

    for packet in islice(packets, _MOST_FRAMES):
        with suppress(av.InvalidDataError):
            yield from packet.decode()  # type: ignore[misc]


def _candidates(container: "InputContainer", stream: "VideoStream") -> Iterator["VideoFrame"]:
    opening, tried = _timestamp(container, stream, _OPENING), set()
    for place in _PLACES:
        decoded, last = 0, None
        for number, each in enumerate(_frames(_packets(container, stream, place))):
            check_size(each.width, each.height)
            decoded += each.width * each.height
            if decoded > _MOST_PIXELS or (number == 0 and each.pts in tried):
                break
            tried.add(each.pts)
            last = each
            if number % _FRAMES_BETWEEN_LOOKS == 0 and (each.pts is None or each.pts >= opening):
                yield each
        if last is not None:
            yield last


def _as_image(decoded: "VideoFrame", stream: "VideoStream", at_least: int) -> Image.Image:
    """Upright, with square pixels, and reduced towards `at_least`."""
    width = decoded.width * min(max(float(stream.sample_aspect_ratio or 1), 0.25), 4)
    scale = max(min(width, decoded.height) // at_least, 1)
    size = max(round(width / scale), 1), round(decoded.height / scale)
    pixels = decoded.reformat(*size, "rgb24", interpolation="AREA", threads=1).to_ndarray()
    image = hdr.as_standard(Image.fromarray(pixels), decoded.color_trc)
    return upright_rgb(image, 1, _orientation(decoded))


def _orientation(decoded: "VideoFrame") -> int:
    if (matrix := decoded.side_data.get("DISPLAYMATRIX")) is None:
        return 1
    turn = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]] / 2**16
    return _ORIENTATIONS.get(tuple(np.sign(turn.round(1)).astype(int).tolist()), 1)
