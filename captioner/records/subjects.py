"""Keywords in an XMP packet, and the note of which ones we added.

The note outlasts a keyword that a person deletes, so on any machine that keyword stays deleted.
"""

import json
from collections.abc import Sequence

from captioner.records.keywords import Keywords, merged, without
from captioner.records.packets import Packet
from captioner.records.properties import ADDED_KEYWORDS, KEYWORDS


def present(packet: Packet) -> Keywords:
    return tuple(text for _, text in packet.versions(KEYWORDS))


def added(packet: Packet) -> Keywords | None:
    """None if it has never been given any."""
    try:
        return tuple(map(str, json.loads(packet.text(ADDED_KEYWORDS))))
    except (ValueError, TypeError, RecursionError):
        return None


def our_names(packet: Packet) -> set[str]:
    """Of the properties that are there only for our keywords."""
    all_ours = set(present(packet)) <= set(added(packet) or ())
    return {ADDED_KEYWORDS.name, KEYWORDS.name} if all_ours else {ADDED_KEYWORDS.name}


def with_keywords(packet: Packet, new: Sequence[str], inherited: Keywords) -> Packet:
    """With `new` in place of those that we added before. With none, the note goes too.

    `inherited` are the photo's own. Immich shows them until the sidecar has a list, so a first list has them.
    """
    there, ours = present(packet), added(packet)
    keywords, ours = merged(inherited if new and not there and ours is None else there, ours or (), new)
    return _changed(packet, keywords, ours if new else None)


def carried(old: Packet, copy: Packet) -> Packet:
    """A fresh copy of the photo's fields, with our keywords from the old one."""
    if (ours := added(old)) is None:
        return copy
    theirs = present(copy)
    ours = without(ours, theirs)
    return _changed(copy, theirs + tuple(keyword for keyword in present(old) if keyword in ours), ours)


def _changed(packet: Packet, keywords: Keywords, ours: Keywords | None) -> Packet:
    # One value and not a list, since XMP has no way to keep an empty one.
    note = {ADDED_KEYWORDS: [] if ours is None else [json.dumps(ours, ensure_ascii=False)]}
    return packet.changed(note if keywords == present(packet) else {KEYWORDS: list(keywords)} | note)
