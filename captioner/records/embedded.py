"""What people have written inside a photo's file: its XMP, IPTC and EXIF, as one XMP packet."""

import re
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path
from typing import IO, NamedTuple

from PIL import ExifTags, Image, ImageFile, IptcImagePlugin

from captioner.images.containers import png_chunks
from captioner.images.formats import DAMAGE, read_header
from captioner.images.pixels import check_size
from captioner.records import properties
from captioner.records.packets import Packet, Property

_Values = dict[Property, list[str]]

_BY_EXIF_TAG = {
    ExifTags.Base.ImageDescription: properties.DESCRIPTION,
    ExifTags.Base.Artist: properties.CREATOR,
    ExifTags.Base.Copyright: properties.RIGHTS,
    ExifTags.Base.Rating: properties.RATING,
}
_BY_WINDOWS_TAG = {
    ExifTags.Base.XPTitle: properties.TITLE,
    ExifTags.Base.XPAuthor: properties.CREATOR,
    ExifTags.Base.XPKeywords: properties.KEYWORDS,
    ExifTags.Base.XPComment: properties.USER_COMMENT,
}
_BY_PNG_KEYWORD = {
    "Description": properties.DESCRIPTION,
    "Title": properties.TITLE,
    "Author": properties.CREATOR,
    "Copyright": properties.RIGHTS,
}
_MAKERS = "olympus|sony|samsung|konica|minolta|sanyo|kodak|canon|nikon|casio|pentax|ricoh|fujifilm|hp|ge|lg"
_BOILERPLATE = re.compile(
    "|".join(
        [
            rf"(?:(?:{_MAKERS}|digital|still|camera|dsc|csc|pictures?|image)\b\W*)+",
            r"(?-i:[A-Z0-9 ]{1,20} DIGITAL (?:STILL )?CAMERA)",
            r"<[^<>]*(?:samsung|digimax|kenox)[^<>]*>",
            r"dcim[\\/].*",  # GoPro and DJI
            r"(?:img|dsc[fn]?|dji|pict|gopr)[_-]?[\d_]+|\S+\.(?:jpe?g|png|tiff?|heic|dng)",
            r"exif_jpeg_\w+|default|untitled|my beautiful picture|binary comment",
            r"bst|btf|cof|dav|edf|fbt|hdr(?:pl)?|mde|nor|oznor\w*|ptr|rhdr|rpt|sdr|smart|vivi",  # phones
            r"(?:created|processed|made) with (?:the )?(?:gimp|vsco|snapseed).*|converted p[bgnp]m file",
            r'imagej=.*|\{\s*".*\}',
            r"[\s\0._*-]*",
        ]
    ),
    re.IGNORECASE | re.DOTALL,
)


class Embedded(NamedTuple):
    packet: Packet
    """Each field from XMP, or else IPTC, or else EXIF, or else a PNG's own text."""
    has_image_description: bool
    """In EXIF, where Immich looks first, even if it is only boilerplate."""

    @property
    def description(self) -> str:
        return description(self.packet)


def is_boilerplate(text: str) -> bool:
    """Whether a camera or a program left it there, whatever the photo shows."""
    return bool(_BOILERPLATE.fullmatch(text.strip()))


def description(packet: Packet) -> str:
    texts = map(packet.text, (properties.DESCRIPTION, properties.IMAGE_DESCRIPTION))
    return next((text for text in texts if not is_boilerplate(text)), "")


def read_embedded(photo: str) -> Embedded:
    """A damaged block is common, and no reason to do without the others."""
    packet, iptc, exif, png, has_image_description = Packet(b""), {}, {}, {}, False
    with suppress(*DAMAGE):
        if Path(photo).is_file():
            with Path(photo).open("rb") as file:
                image = _with_metadata(file)
                png = _png(image)
                with suppress(*DAMAGE):
                    packet = _xmp(image)
                with suppress(*DAMAGE):
                    iptc = _iptc(image)
                tags = Image.Image.getexif(image)  # PNG's own method would decode the picture
                has_image_description = ExifTags.Base.ImageDescription in tags
                exif = _exif(tags)
    lacking = {each: items for each, items in (png | exif | iptc).items() if not packet.versions(each)}
    lacking.pop(properties.DESCRIPTION, None)
    texts = [text for values in (iptc, exif, png) for text in values.get(properties.DESCRIPTION, ())]
    if not description(packet):
        lacking[properties.DESCRIPTION] = [text for text in texts if not is_boilerplate(text)][:1]
    if any(lacking.values()):
        packet = packet.changed(lacking)
    return Embedded(packet, has_image_description)


def _with_metadata(file: IO[bytes]) -> ImageFile.ImageFile:
    image = read_header(file)
    if image.format == "PNG" and _has_late_chunks(file):
        check_size(*image.size)
        image.load()
    return image


def _has_late_chunks(file: IO[bytes]) -> bool:
    """Whether metadata follows a PNG's pixels, where Pillow finds it only by decoding them."""
    for kind, _ in dropwhile(lambda chunk: chunk[0] != b"IDAT", png_chunks(file)):
        keyword = file.read(80).partition(b"\0")[0].decode("latin-1") if kind in (b"tEXt", b"zTXt") else ""
        if kind in (b"iTXt", b"eXIf") or keyword in _BY_PNG_KEYWORD:
            return True
    return False


def _png(image: Image.Image) -> _Values:
    return _filled({each: [str(image.info.get(keyword, ""))] for keyword, each in _BY_PNG_KEYWORD.items()})


def _xmp(image: Image.Image) -> Packet:
    content = image.info.get("xmp") or b""
    packet = Packet((content.encode() if isinstance(content, str) else bytes(content)).rstrip(b"\0"))
    # An exported photo lists the edits that made it. From a sidecar, darktable would apply them again.
    named = [name.rpartition(" ") for name in sorted(packet.names())]
    edits = [
        local for namespace, _, local in named if namespace == properties.DARKTABLE and local != "colorlabels"
    ]
    return packet.changed({Property("darktable", properties.DARKTABLE, local): [] for local in edits})


def _iptc(image: ImageFile.ImageFile) -> _Values:
    found = IptcImagePlugin.getiptcinfo(image) or {}
    values = {}
    for number, wanted in properties.BY_IPTC_NUMBER.items():
        cell = found.get((2, number)) or []
        values[wanted] = [_decoded(item) for item in (cell if isinstance(cell, list) else [cell]) if item]
    return _filled(values)


def _exif(tags: Image.Exif) -> _Values:
    texts = {
        wanted: bytes(tags[tag]).decode("utf-16-le", "replace")
        for tag, wanted in _BY_WINDOWS_TAG.items()
        if tag in tags
    }
    for tag, wanted in _BY_EXIF_TAG.items():
        if tag in tags:
            value = tags[tag]  # Pillow has taken a string's bytes for Latin-1
            texts[wanted] = _decoded(value if isinstance(value, bytes) else str(value).encode("latin-1"))
    comment = tags.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.UserComment)
    if isinstance(comment, bytes) and comment[8:].strip(b"\0 "):
        wide = "utf-16-be" if tags.endian == ">" else "utf-16-le"
        text = (
            comment[8:].decode(wide, "replace") if comment.startswith(b"UNICODE") else _decoded(comment[8:])
        )
        texts[properties.USER_COMMENT] = text
    return _filled(
        {
            each: text.split(";") if each.container in ("Bag", "Seq") else [text]
            for each, text in texts.items()
        }
    )


def _decoded(content: bytes) -> str:
    """These older fields seldom state their encoding. This is the Metadata Working Group's rule for them."""
    try:
        return content.decode()
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace")


def _filled(values: _Values) -> _Values:
    stripped = {each: [item.strip("\0 \t\r\n") for item in items] for each, items in values.items()}
    return {each: list(filter(None, items)) for each, items in stripped.items() if any(items)}
