"""Files laid out as cameras and phones write them, made from any picture. The benchmarks use these too."""

import io
import struct
import zlib
from fractions import Fraction

import numpy as np
import pillow_heif
from PIL import Image

pillow_heif.register_heif_opener()

BYTE, TEXT, SHORT, LONG, RATIO = 1, 2, 3, 4, 10
_CODES = {SHORT: "H", LONG: "I", RATIO: "i"}


def encoded(image, format="JPEG", **settings):
    image.save(file := io.BytesIO(), format, **settings)
    return file.getvalue()


def fitted(image, side):
    return image.resize(
        [round(each * side / max(image.size)) for each in image.size], Image.Resampling.BICUBIC
    )


class Tiff:
    """Written from the leaves up: each method returns the offset of what it has added."""

    def __init__(self, signature=b"II*\0", after_header=b""):
        self.content = bytearray(signature + bytes(4) + after_header)

    def add(self, content):
        self.content += content + bytes(len(content) % 2)
        return len(self.content) - len(content) - len(content) % 2

    def directory(self, tags, following=0):
        entries = []
        for tag, (kind, value) in sorted(tags.items()):
            if kind in _CODES:
                numbers = np.ravel(value).tolist()
                value = struct.pack(f"<{len(numbers)}{_CODES[kind]}", *numbers)
                count = len(numbers) // (2 if kind == RATIO else 1)
            else:
                value = value.encode() + b"\0" if kind == TEXT else value
                count = len(value)
            stored = value if len(value) <= 4 else struct.pack("<I", self.add(value))
            entries.append(struct.pack("<HHI4s", tag, kind, count, stored))
        return self.add(struct.pack("<H", len(entries)) + b"".join(entries) + struct.pack("<I", following))

    def strip(self, content, size, **tags):
        """The tags of a picture, whose others are given as `_259=(SHORT, 7)`."""
        layout = {256: size[0], 257: size[1], 273: self.add(content), 278: size[1], 279: len(content)}
        return {tag: (LONG, value) for tag, value in layout.items()} | {
            int(k[1:]): v for k, v in tags.items()
        }

    def jpeg(self, content):
        return {513: (LONG, self.add(content)), 514: (LONG, len(content))}

    def finished(self, first):
        self.content[4:8] = struct.pack("<I", first)
        return bytes(self.content)


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def camera_jpeg(image, thumbnail=None, preview=None, orientation=1):
    """With a thumbnail in its EXIF, and a preview after the picture."""
    exif, rest = Tiff(), encoded(image, quality=92)[20:]  # after JFIF
    second = exif.directory(exif.jpeg(encoded(thumbnail))) if thumbnail else 0
    tags = exif.finished(exif.directory({274: (SHORT, orientation)}, second))
    start = b"\xff\xd8" + segment(0xE1, b"Exif\0\0" + tags)
    if not preview:
        return start + rest
    small = encoded(preview)

    def index(offset):
        table = Tiff()
        entries = struct.pack("<III4xIII4x", 0x20030000, 0, 0, 0x40010002, len(small), offset)
        return table.finished(table.directory({0xB001: (LONG, 2), 0xB002: (7, entries)}))

    return start + segment(0xE2, b"MPF\0" + index(len(index(0)) + len(rest))) + rest + small


def _sensor(tiff, image, compression=1):
    linear = (np.linspace(0, 1, 256) ** 2.2 * 4095).astype("<u2")
    pixels, mosaic = np.asarray(image), np.empty(image.size[::-1], "<u2")
    for row, column, colour in ((0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 2)):
        mosaic[row::2, column::2] = linear[pixels[row::2, column::2, colour]]
    return tiff.strip(
        mosaic.tobytes(),
        image.size,
        _254=(LONG, 0),
        _258=(SHORT, 16),
        _259=(SHORT, compression),
        _262=(SHORT, 32803),
        _277=(SHORT, 1),
        _33421=(SHORT, (2, 2)),
        _33422=(BYTE, bytes([0, 1, 1, 2])),
        _50717=(LONG, 4095),
    )


def dng(sensor, previews=(), orientation=1, tags=None, make=None):
    """With `make`, it is no DNG but that maker's own TIFF, laid out as Nikon's and Sony's are."""
    tiff, links = Tiff(), []
    for preview in previews:
        content = preview if isinstance(preview, bytes) else encoded(preview, quality=85)
        kind = {"_254": (LONG, 1), "_258": (SHORT, (8, 8, 8)), "_259": (SHORT, 7), "_262": (SHORT, 6)}
        size = Image.open(io.BytesIO(content)).size
        links.append(tiff.jpeg(content) if make else tiff.strip(content, size, **kind, _277=(SHORT, 3)))
    icon = fitted(sensor, 32)
    main = tiff.strip(
        icon.tobytes(), icon.size, _254=(LONG, 1), _258=(SHORT, (8, 8, 8)), _259=(SHORT, 1), _262=(SHORT, 2)
    )
    main |= {271: (TEXT, make or "Maker"), 272: (TEXT, "One"), 274: (SHORT, orientation), 277: (SHORT, 3)}
    if not make:
        to_camera = [32406, -15372, -4986, -9689, 18758, 415, 557, -2040, 10570]  # from XYZ, as for sRGB
        main[50706] = BYTE, bytes([1, 4, 0, 0])
        main[50721] = RATIO, [(each, 10_000) for each in to_camera]
        main[50728] = RATIO, [(1, 1)] * 3
    # Room for the tables, which come before the sensor's data, as in a camera's file.
    tables, reserved = len(tiff.content), 8192
    tiff.add(bytes(reserved))
    links.append(_sensor(tiff, sensor))
    data, tiff.content = tiff.content[tables + reserved :], tiff.content[:tables]
    main[330] = LONG, [tiff.directory(link) for link in links]
    return tiff.finished(tiff.directory(main | (tags or {}))).ljust(tables + reserved, b"\0") + data


def cr2(preview, orientation=1):
    tiff = Tiff(after_header=b"CR\2\0" + bytes(4))
    main = tiff.strip(encoded(preview), preview.size, _259=(SHORT, 6), _274=(SHORT, orientation))
    return tiff.finished(tiff.directory(main)) + bytes(1000)


def box(kind, *contents):
    content = b"".join(contents) if len(kind) == 4 else bytes.fromhex(kind) + b"".join(contents)
    return struct.pack(">I4s", len(content) + 8, kind.encode() if len(kind) == 4 else b"uuid") + content


def cr3(preview, orientation=1, xmp=b""):
    tags, content = Tiff(), encoded(preview)
    exif = tags.finished(tags.directory({274: (SHORT, orientation), 315: (TEXT, "Ann")}))
    heading = struct.pack(">IHHHHI", 0, 1, *preview.size, 1, len(content))
    return (
        box("ftyp", b"crx \0\0\0\1crx isom")
        + box("moov", box("85c0b687820f11e08111f4ce462b6a48", box("CMT1", exif)))
        + box("be7acfcb97a942e89c71999491e3afac", xmp)
        + box("eaf42b5e1c984b88b9fbb7dc406e4d16", bytes(8), box("PRVW", heading, content))
        + box("mdat", bytes(100_000))
    )


def _named_jpeg(preview, make, model, orientation):
    tags = Image.Exif()
    tags.update({271: make, 272: model, 274: orientation})
    content = encoded(preview, exif=tags)
    return content[:2] + content[20:]  # without JFIF


def raf(preview, orientation=1):
    content = _named_jpeg(preview, "FUJIFILM", "X100", orientation)
    sizes = struct.pack(">I4H4H", 2, 0x100, 4, 200, 300, 0x121, 4, 200, 300)
    spans = 148, len(content), 148 + len(content), len(sizes), 148 + len(content) + len(sizes), 120_000
    header = b"FUJIFILMCCD-RAW 0201FF000000X100".ljust(84, b"\0") + struct.pack(">6I", *spans)
    return header.ljust(148, b"\0") + content + sizes + bytes(120_000)


def rw2(preview, orientation=1):
    tiff = Tiff(b"IIU\0", bytes(16))
    tags = {1: (7, b"0310"), 2: (SHORT, 300), 3: (SHORT, 200), 9: (SHORT, 1), 10: (SHORT, 12)}
    tags |= {46: (7, _named_jpeg(preview, "Panasonic", "DMC-G1", orientation)), 274: (SHORT, orientation)}
    tags |= {271: (TEXT, "Panasonic"), 272: (TEXT, "DMC-G1"), 280: (LONG, tiff.add(bytes(120_000)))}
    return tiff.finished(tiff.directory(tags))


def orf(preview, orientation=1):
    """Its preview is listed in the maker's notes, whose offsets count from their own start."""
    notes, content = Tiff(b"OLYM", b"II\3\0" + bytes(18)), encoded(preview)
    settings = notes.directory({0x101: (LONG, notes.add(content)), 0x102: (LONG, len(content))})
    notes.content[:30] = b"OLYMPUS\0II\3\0" + struct.pack("<HHHIII", 1, 0x2020, 13, 1, settings, 0)
    tiff = Tiff(b"IIRO", bytes(16))
    exif = tiff.directory({37500: (7, bytes(notes.content))})
    main = tiff.strip(bytes(120_000), (300, 200), _258=(SHORT, 16), _259=(SHORT, 1), _277=(SHORT, 1))
    main |= {271: (TEXT, "OLYMPUS IMAGING CORP."), 272: (TEXT, "E-M5"), 274: (SHORT, orientation)}
    return tiff.finished(tiff.directory(main | {34665: (LONG, exif)}))


def heic(image, thumbnails=(), **settings):
    settings.setdefault("enc_params", {"preset": "ultrafast", "x265:pools": "none"})
    return encoded(image, "HEIF", thumbnails=list(thumbnails), **settings)


def clip(frames, format="mp4", codec="libx264", key_every=10, prepare=lambda stream: None, **options):
    """Ten frames a second."""
    import av

    with av.open(file := io.BytesIO(), "w", format=format, options=options) as container:
        stream = container.add_stream(codec, Fraction(25 if codec == "mpeg2video" else 10))
        context = stream.codec_context
        context.width, context.height, context.gop_size = *frames[0].size, key_every
        context.pix_fmt = "yuv420p"
        settings = {"libx264": {"preset": "superfast", "sc_threshold": "0"}, "libvpx": {}}
        context.options = settings.get(codec, {"qmax": "4"})
        prepare(stream)
        for frame in [*map(av.VideoFrame.from_image, frames), None]:
            container.mux(stream.encode(frame))
    return file.getvalue()


def png_chunk(kind, content):
    return struct.pack(">I4s", len(content), kind) + content + struct.pack(">I", zlib.crc32(kind + content))


def png(width, height, rows, bits=8, colour=2):
    """From rows that are already filtered, so that one of any size can be made in little memory."""
    deflater = zlib.compressobj(1)
    coded = b"".join([*map(deflater.compress, rows), deflater.flush()])
    header = struct.pack(">IIBBBBB", width, height, bits, colour, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + png_chunk(b"IHDR", header)
        + png_chunk(b"IDAT", coded)
        + png_chunk(b"IEND", b"")
    )
