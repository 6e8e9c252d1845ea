"""The copy of a photo's own fields in its sidecar, which photo managers read in place of those.

Until someone else edits the sidecar, the copy follows the photo. A seal in the file shows that no one has.
"""

from captioner.records import subjects
from captioner.records.embedded import Embedded
from captioner.records.keywords import without
from captioner.records.packets import DEFAULT_LANGUAGE, Packet
from captioner.records.properties import BY_IPTC_NUMBER, IMAGE_DESCRIPTION, KEYWORDS, LABEL, RATING, SEAL
from captioner.records.xmp import CAPTION_FIELDS, TEXT_FIELDS, digest

_CAPTION_NAMES = {field.name for field in CAPTION_FIELDS}
_BLANK = "0" * 16


def is_bare(packet: Packet) -> bool:
    """Whether it holds at most a caption, in one language, and our keywords: nothing of the photo's own."""
    languages = (language for field in TEXT_FIELDS for language, _ in packet.versions(field))
    return not _other_names(packet) and set(languages) <= {DEFAULT_LANGUAGE}


def may_renew(packet: Packet, photo: Packet, other_picture: bool = False) -> bool:
    """Whether a fresh copy would lose nothing. A field since stripped from the photo would be lost."""
    if is_bare(packet):
        return True
    copied = _other_names(packet) - {SEAL.name}
    return source_of(packet) is not None and (other_picture or copied <= photo.names())


def hides(packet: Packet, photo: Embedded) -> bool:
    """Whether a photo manager would miss the photo's fields, or this caption, until the copy is renewed."""
    if not is_bare(packet):
        return may_renew(packet, photo.packet) and source_of(packet) != digest(photo.packet.content)
    lacks_image_description = photo.has_image_description and not packet.text(IMAGE_DESCRIPTION)
    return lacks_image_description or bool(_other_names(photo.packet))


def renewed(packet: Packet, photo: Packet) -> Packet:
    """The photo's fields, with the packet's caption in place of its own, and with our keywords."""
    copy = photo.changed({field: [packet.text(field)] for field in CAPTION_FIELDS if packet.text(field)})
    return subjects.carried(packet, copy)


def with_marks(photo: Packet, twin: Packet) -> Packet:
    """The photo's fields, with the rating, label, keywords and credits that a person gave its RAW twin."""
    if source_of(twin):  # only our copy of the twin's own fields
        return photo
    fields = [each for each in (RATING, LABEL, *BY_IPTC_NUMBER.values()) if each not in CAPTION_FIELDS]
    fields.remove(KEYWORDS)
    marks = {
        each: [twin.text(each)] if each.container == "Alt" else [text for _, text in twin.versions(each)]
        for each in fields
    }
    own = subjects.present(photo)
    new = without(subjects.present(twin), (*own, *(subjects.added(twin) or ())))
    marked = photo.changed({each: items for each, items in marks.items() if any(items)})
    return subjects.with_list(marked, own + new, new, filing=twin)


def sealed(packet: Packet, source: str) -> bytes:
    """`source` is the digest of the packet that was copied."""
    if is_bare(packet):
        return packet.content
    blank = f"{source}-{_BLANK}"
    content = packet.changed({SEAL: [blank]}).content
    return content.replace(blank.encode(), f"{source}-{digest(content)}".encode())


def source_of(packet: Packet) -> str | None:
    """None unless the packet is, byte for byte, as it was sealed."""
    seal = packet.text(SEAL)
    source, _, own = seal.partition("-")
    blanked = packet.content.replace(seal.encode(), f"{source}-{_BLANK}".encode()) if own else b""
    return source if own == digest(blanked) else None


def _other_names(packet: Packet) -> set[str]:
    return packet.names() - _CAPTION_NAMES - subjects.our_names(packet)
