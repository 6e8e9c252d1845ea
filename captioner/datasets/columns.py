"""What people call the columns of a caption table, and the splits of a data set."""

import re
from functools import lru_cache

# Each role's titles, without case or punctuation. Where a table has several, the earliest here is used.
_TITLES = {
    "name": (
        *("filename", "imagename", "imagefile", "imagefilename", "imagepath", "image", "photo", "photoname"),
        *("picture", "img", "file", "filepath", "path", "name", "images"),
    ),
    "id": ("imageid", "imgid", "photoid"),
    "caption": ("caption", "text", "comment", "description", "sentence", "alttext", "alt", "prompt", "raw"),
    "split": ("split",),
}
_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@lru_cache(maxsize=64)
def find_columns(titles: tuple[str, ...]) -> dict[str, list[int]]:
    """The positions of each role that is there. Captions may fill several: caption_1, caption_2, ..."""
    plain = [re.sub(r"[\W_]+", "", title.lower()) for title in titles]
    found = {}
    ranked = "confidence2" in plain  # our n-best table, whose text_2 is a runner-up and not a second caption
    for role, known in _TITLES.items():
        ending = r"s?\d*" if role == "caption" and not ranked else ""
        for title in known:
            if positions := [i for i, given in enumerate(plain) if re.fullmatch(title + ending, given)]:
                found[role] = positions
                break
    return found


def is_header(titles: tuple[str, ...]) -> bool:
    columns = find_columns(titles)
    return "caption" in columns and ("name" in columns or "id" in columns)


def split_named(word: str) -> str | None:
    """train, val or test for any of their usual spellings, with or without a year."""
    return _SPLIT_NAMES.get(word.strip().lower().rstrip("0123456789"))
