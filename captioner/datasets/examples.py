"""What a data set is once it has been read: examples, their identities and their splits."""

import hashlib
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from captioner.errors import PhotoError, UsageError
from captioner.images import picture_digest
from captioner.images.formats import RAW_SUFFIXES
from captioner.io.paths import split_suffix
from captioner.records.names import coco_id
from captioner.records.text import single_spaced

SPLITS = ("train", "val", "test")
HELD_OUT_SHARE = 0.1

_FLICKR_NAME = re.compile(r"(?:.*/)?((?P<id>\d+)_[0-9a-f]{10})\.\w+")
# From 600,000 up, which is above COCO's ids and below Flickr8k's lowest.
_BARE_FLICKR_NAME = re.compile(r"(?:.*/)?([6-9]\d{5}|[1-9]\d{6,9})(?:\.\w+)?")
_FLICKR30K = re.compile(r"flickr[ _-]?30k", re.IGNORECASE)
_FINGERPRINT_BYTES = 1 << 17


def _number(content: str | bytes) -> int:
    """A hash below 2**63 that is the same in every process."""
    if isinstance(content, str):
        content = content.encode(errors="backslashreplace")
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest()) >> 1


@dataclass(frozen=True)
class Example:
    id: int | str
    """The annotation file's id for the photo; where it gives none, COCO's id or else the name."""
    name: str
    """The file name as the annotations give it, with `/`."""
    path: Path | None
    """None where the photo was not found."""
    captions: tuple[str, ...]
    domain: str | None = None
    """nocaps' in_domain, near_domain or out_domain."""

    def has_caption(self, text: str) -> bool:
        """Whether it is one of the captions, or all of them in a row, as a record takes a sidecar's lines."""
        return single_spaced(text) in (*self.captions, " ".join(self.captions))

    @cached_property
    def fingerprint(self) -> int:
        """Tells this photo from all others, in whichever data set it turns up. A model stores these.

        COCO's and Flickr's ids are unique in the world and survive resizing. Other names are not, so those
        photos are known by the picture in the file.
        """
        if coco_id(self._file_name) is not None:
            return self.file_fingerprint
        if match := _FLICKR_NAME.fullmatch(self._file_name):
            return _number(f"flickr {match['id']}")
        # Flickr30k's names are bare ids. Anyone may number photos, so the number alone is not enough.
        in_flickr30k = len(self.captions) == 5 or _FLICKR30K.search(str(self.path))
        return (in_flickr30k and self._bare_flickr_id) or self._picture_fingerprint

    def is_among(self, fingerprints: Collection[int]) -> bool:
        """Whether this photo is one of them, however it was known when they were taken."""
        if not fingerprints:
            return False
        if self.fingerprint in fingerprints or self.file_fingerprint in fingerprints:
            return True
        bare_id = self._bare_flickr_id
        return bare_id is not None and (bare_id in fingerprints or self._picture_fingerprint in fingerprints)

    @cached_property
    def file_fingerprint(self) -> int:
        """By the whole name, or else by the file's bytes. Models and runs of version 0.1.0 hold these."""
        if (number := coco_id(self._file_name)) is not None:
            return _number(f"coco {number}")
        if match := _FLICKR_NAME.fullmatch(self._file_name):
            return _number(f"flickr {match[1]}")
        if self.path:
            # Whoever opens the photo for its pixels reports a fault.
            with suppress(OSError), self.path.open("rb") as file:
                return _number(file.read(_FINGERPRINT_BYTES) + b"%d" % self.path.stat().st_size)
        return _number("\n".join((self.name, *self.captions)))

    @property
    def _file_name(self) -> str:
        return self.path.name if self.path else self.name

    @property
    def _bare_flickr_id(self) -> int | None:
        match = _BARE_FLICKR_NAME.fullmatch(self._file_name)
        return _number(f"flickr {match[1]}") if match else None

    @cached_property
    def _picture_fingerprint(self) -> int:
        if self.path:
            with suppress(PhotoError):
                return _number(picture_digest(self.path))
        return self.file_fingerprint


@dataclass(frozen=True)
class Dataset:
    source: Path
    """The folder or annotation file that was asked for."""
    examples: Sequence[Example]
    """Every captioned photo, including any that no split lists."""
    by_split: Mapping[str, Sequence[Example]]
    made_splits: bool
    """The data had no splits, so `make_splits` drew them."""
    uncaptioned: Sequence[Example] = ()
    """Photos that are listed with no usable caption. They were not looked for."""

    @property
    def splits(self) -> tuple[str, ...]:
        return tuple(name for name in SPLITS if self.by_split.get(name))

    def split(self, name: str) -> list[Example]:
        if name not in self.splits:
            raise UsageError(f"{self.source} has no {name} split; it has {', '.join(self.splits)}")
        return list(self.by_split[name])


def make_splits(examples: Sequence[Example]) -> dict[str, list[Example]]:
    """About 80% train, 10% val and 10% test, by a hash of each name, so new photos move no old ones.

    Only in a set so small that a split would be empty is a photo moved, to train first and then to val.
    """
    parts = {example.name: split_suffix(example.name) for example in examples}
    stills = {stem: name for name, (stem, suffix) in sorted(parts.items()) if suffix not in RAW_SUFFIXES}
    # A RAW file is the same shot as its JPEG, so it goes where that goes.
    leaders = {
        name: stills.get(stem, name) for name, (stem, suffix) in parts.items() if suffix in RAW_SUFFIXES
    }
    draws = {name: _number(leaders.get(name, name)) / 2**63 for name in parts}
    ranked = sorted(draws, key=draws.__getitem__)
    val = max(1, sum(draw < HELD_OUT_SHARE for draw in draws.values()))
    test = max(1, sum(draw >= 1 - HELD_OUT_SHARE for draw in draws.values()))
    val = min(val, max(len(ranked) - 2, 1), len(ranked) - 1)
    test = min(test, len(ranked) - val - 1)
    chosen = dict.fromkeys(ranked[:val], "val") | dict.fromkeys(ranked[len(ranked) - test :], "test")
    return {split: [e for e in examples if chosen.get(e.name, "train") == split] for split in SPLITS}


def some(items: Sequence[object], shown: int = 5) -> str:
    """The first few names or ids, for a one-line message."""
    rest = f" and {len(items) - shown:,} more" if len(items) > shown else ""
    return ", ".join(single_spaced(str(item))[:120] for item in items[:shown]) + rest
