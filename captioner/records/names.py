"""Numbers for photos' names."""

import hashlib
import re

from captioner.records.text import encode

# COCO's ids end below 600,000, so twelve digits that spell a date are not taken for one.
_COCO_NAME = re.compile(r"(?:.*[/\\])?(?:COCO_[a-z]+\d{4}_)?0{6}(\d{6})(?:\.\w+)?", re.IGNORECASE)


def coco_id(file_name: str) -> int | None:
    """The id in one of COCO's file names, of 2014 or of 2017."""
    match = _COCO_NAME.fullmatch(file_name)
    return int(match[1]) if match else None


def name_hash(name: str) -> int:
    """48 bits, which a JSON reader in any language holds exactly."""
    return int.from_bytes(hashlib.blake2b(encode(name), digest_size=6).digest())
