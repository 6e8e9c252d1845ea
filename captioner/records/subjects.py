"""Keywords in an XMP packet, and the note of which ones we added.

The note outlasts a keyword that a person deletes, so on any machine that keyword stays deleted.

A photo manager reads only one list. darktable and digiKam prefer a hierarchical one to `dc:subject`, and
Immich reads no other. So each keyword is also a top-level entry there.
"""

import json
from collections.abc import Sequence

from captioner.records.keywords import Keywords, merged, without
from captioner.records.packets import Packet, Property
from captioner.records.properties import ADDED_KEYWORDS, HIERARCHY, KEYWORDS, TAGS_LIST

_SEPARATORS = {HIERARCHY: "|", TAGS_LIST: "/"}


def present(packet: Packet, wanted: Property = KEYWORDS) -> Keywords:
    return tuple(text for _, text in packet.versions(wanted))


def added(packet: Packet) -> Keywords | None:
    """None if it has never been given any."""
    try:
        return tuple(map(str, json.loads(packet.text(ADDED_KEYWORDS))))
    except (ValueError, TypeError, RecursionError):
        return None


def our_names(packet: Packet) -> set[str]:
    """Of the properties that hold only our keywords, or only repeat those of `dc:subject`."""
    ours, flat = set(added(packet) or ()), set(present(packet))
    is_ours = {
        ADDED_KEYWORDS: True,
        KEYWORDS: flat <= ours,
        HIERARCHY: set(present(packet, HIERARCHY)) <= flat | ours,
    }
    return {each.name for each in is_ours if is_ours[each]}


def with_keywords(packet: Packet, new: Sequence[str], inherited: Packet | None = None) -> Packet:
    """With `new` in place of those that we added before. With none, the note goes too.

    Photo managers show the `inherited` ones until the sidecar has a list, so a first list starts from them.
    """
    there, before = present(packet), added(packet)
    if inherited and new and not there and before is None:
        there = present(inherited)
    filed = _filed(packet, before or ())
    outgoing = without(before or (), filed)
    keywords, ours = merged(there, outgoing, without(new, filed))
    return _noted(with_list(packet, keywords, ours, outgoing, inherited), ours if new else None)


def carried(old: Packet, copy: Packet) -> Packet:
    """A fresh copy of the photo's fields, with our keywords from the old one."""
    if (ours := added(old)) is None:
        return copy
    theirs = present(copy)
    ours = without(ours, (*theirs, *_filed(copy)))
    kept = tuple(keyword for keyword in present(old) if keyword in ours)
    return _noted(with_list(copy, theirs + kept, kept), ours)


def with_list(
    packet: Packet, keywords: Keywords, new: Keywords, outgoing: Keywords = (), filing: Packet | None = None
) -> Packet:
    """With `keywords` as `dc:subject`. In the hierarchical lists, `new` take the place of `outgoing`.

    A first such list would hide the other keywords, so it has them all, placed as they are in `filing`.
    """
    lists = {KEYWORDS: keywords}
    for tree, separator in _SEPARATORS.items():
        if entries := present(packet, tree):
            kept = tuple(entry for entry in entries if entry not in outgoing)
            lists[tree] = kept + without((word for word in new if separator not in word), kept)
    if new and HIERARCHY not in lists:
        placed = present(filing, HIERARCHY) if filing else ()
        placed = tuple(entry for entry in placed if entry.rpartition("|")[2] in keywords)
        lists[HIERARCHY] = placed + without(keywords, "|".join(placed).split("|"))
    return packet.changed({each: items for each, items in lists.items() if items != present(packet, each)})


def _filed(packet: Packet, ours: Keywords = ()) -> Keywords:
    """The words that a person has in the hierarchical lists. One of ours that they moved there is theirs."""
    return tuple(
        word
        for tree, separator in _SEPARATORS.items()
        for entry in present(packet, tree)
        if entry not in ours
        for word in entry.split(separator)
    )


def _noted(packet: Packet, ours: Keywords | None) -> Packet:
    # One value and not a list, since XMP has no way to keep an empty one.
    return packet.changed({ADDED_KEYWORDS: [] if ours is None else [json.dumps(ours, ensure_ascii=False)]})
