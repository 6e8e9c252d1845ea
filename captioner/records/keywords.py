"""Lists of keywords: as one cell of text, and with the model's among a person's."""

import re
from collections.abc import Collection, Iterable, Sequence

from captioner.io.paths import composed
from captioner.records.text import single_spaced

LABEL = "keywords:"
"""Tells them from a caption, in the text format."""

Keywords = tuple[str, ...]


def joined(keywords: Iterable[str]) -> str:
    return ", ".join(keywords)


def separated(cell: str) -> Keywords:
    return tuple(filter(None, map(str.strip, re.split(r"[,;\r\n]", cell))))


def is_labelled(cell: str) -> bool:
    return cell.lstrip().lower().startswith(LABEL)


def without(keywords: Iterable[str], others: Iterable[str]) -> Keywords:
    """Whatever their letter case, and each once."""
    taken, kept = set(map(_folded, others)), []
    for keyword in keywords:
        if _folded(keyword) not in taken:
            taken.add(_folded(keyword))
            kept.append(keyword)
    return tuple(kept)


def merged(present: Sequence[str], ours: Collection[str], new: Iterable[str]) -> tuple[Keywords, Keywords]:
    """All the keywords once `new` have taken the place of `ours`, and those of them that were added.

    A person's stay, first and as they spelled them.
    """
    theirs = tuple(keyword for keyword in present if keyword not in ours)
    added = without(new, theirs)
    return theirs + added, added


def _folded(keyword: str) -> str:
    return composed(single_spaced(keyword)).casefold()
