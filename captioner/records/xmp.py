"""A caption in an XMP packet: where it is shown from, and the mark that says who wrote it."""

import hashlib

from captioner.records import embedded
from captioner.records.packets import DEFAULT_LANGUAGE, Packet, Property
from captioner.records.properties import (
    ALT_TEXT,
    CAPTION_WRITER,
    DESCRIPTION,
    IMAGE_DESCRIPTION,
    MACHINE_WRITTEN,
    TEXT_DIGEST,
)
from captioner.records.text import encode, single_spaced

WRITER = "captioner (machine-generated)"

TEXT_FIELDS = (DESCRIPTION, IMAGE_DESCRIPTION, ALT_TEXT)
CAPTION_FIELDS = (*TEXT_FIELDS, CAPTION_WRITER, MACHINE_WRITTEN, TEXT_DIGEST)


def digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()


def _text_digest(text: str) -> str:
    return digest(encode(single_spaced(text)))


def _we_wrote(packet: Packet, text: str) -> bool:
    return packet.text(TEXT_DIGEST) == _text_digest(text)


def caption(packet: Packet) -> str:
    """A photo manager changes only its own field, so one that no longer holds our text has been corrected."""
    if not packet.text(TEXT_DIGEST):
        return embedded.description(packet)
    texts = [text for text in map(packet.text, (DESCRIPTION, IMAGE_DESCRIPTION)) if text]
    edited = [text for text in texts if not (_we_wrote(packet, text) or embedded.is_boilerplate(text))]
    return next(iter(edited), packet.text(DESCRIPTION))


def is_machine_written(packet: Packet, text: str) -> bool:
    return packet.text(MACHINE_WRITTEN) == "True" and _we_wrote(packet, text)


def is_half_corrected(packet: Packet) -> bool:
    """Whether our mark, and so our text in the other fields, has outlasted a person's correction."""
    return bool(packet.text(TEXT_DIGEST)) and not _we_wrote(packet, caption(packet))


def with_caption(
    packet: Packet, text: str, *, by_machine: bool, replace_all: bool, image_description: bool
) -> tuple[Packet, list[str]]:
    """The packet with `text`, which may be empty, and the texts that it displaced and no machine wrote.

    A person's alt text and byline stay, unless `replace_all`.
    `image_description` adds tiff:ImageDescription, where Immich looks first.
    """
    values: dict[Property, list[str]] = {}
    displaced, previous = [], caption(packet)
    for field in TEXT_FIELDS:
        old = dict(packet.versions(field)).get(DEFAULT_LANGUAGE, "")
        if field == ALT_TEXT and old and not (replace_all or old == previous or _we_wrote(packet, old)):
            continue
        if field == IMAGE_DESCRIPTION and not (old or image_description):
            continue
        values[field] = [text] if text else []
        if old not in ("", text) and not is_machine_written(packet, old):
            displaced.append(old)
    writer, marked = packet.text(CAPTION_WRITER), by_machine and bool(text)
    if writer == WRITER or (marked and (replace_all or not writer)):
        values[CAPTION_WRITER] = [WRITER] if marked else []
        displaced += [writer] if writer not in ("", WRITER) else []
    values[MACHINE_WRITTEN] = ["True"] if marked else []
    values[TEXT_DIGEST] = [_text_digest(text)] if text else []
    return packet.changed(values), list(dict.fromkeys(displaced))
