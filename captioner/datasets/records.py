"""What a data set is once it has been read: examples, their identities and their splits."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from captioner.errors import UsageError

SPLITS = ("train", "val", "test")
HELD_OUT_SHARE = 0.1

# COCO's ids end below 600,000, so twelve digits that spell a date are not taken for one.
_COCO_NAME = re.compile(r"(?:.*[/\\])?(?:COCO_[a-z]+\d{4}_)?0{6}(\d{6})(?:\.\w+)?", re.IGNORECASE)
_FLICKR_NAME = re.compile(r"(?:.*/)?(\d+_[0-9a-f]{10})\.\w+")
_FINGERPRINT_BYTES = 1 << 17


def coco_id(file_name: str) -> int | None:
    """The id in one of COCO's file names, of 2014 or of 2017."""
    match = _COCO_NAME.fullmatch(file_name)
    return int(match[1]) if match else None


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

    @cached_property
    def fingerprint(self) -> int:
        """Tells this photo from all others, in whichever data set it turns up.

        COCO's and Flickr's names are unique in the world and survive resizing. Other names are not, so
        those photos are known by their bytes.
        """
        name = self.path.name if self.path else self.name
        if (number := coco_id(name)) is not None:
            return _number(f"coco {number}")
        if match := _FLICKR_NAME.fullmatch(name):
            return _number(f"flickr {match[1]}")
        try:
            if self.path:
                with self.path.open("rb") as file:
                    return _number(file.read(_FINGERPRINT_BYTES) + b"%d" % self.path.stat().st_size)
        except OSError:
            pass  # whoever opens the photo for its pixels reports the fault
        return _number("\n".join((self.name, *self.captions)))


@dataclass(frozen=True)
class Dataset:
    source: Path
    """The folder or annotation file that was asked for."""
    examples: Sequence[Example]
    """Every captioned photo, including any that no split lists."""
    by_split: Mapping[str, Sequence[Example]]
    made_splits: bool
    """The data had no splits, so `make_splits` drew them."""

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
    draws = {example.name: _number(example.name) / 2**63 for example in examples}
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
    return ", ".join(" ".join(str(item).split())[:120] for item in items[:shown]) + rest
