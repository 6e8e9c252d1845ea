"""What people call the columns of a caption table, the splits of a data set, and yes and no."""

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
    "unsure": ("unsure",),
    "confidence": ("confidence",),
    "rejected": ("isrejected",),  # VizWiz's mark for spam
}
_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# A spreadsheet saves true and false in its own language.
_YES = (
    "true wahr vrai verdadero vero verdadeiro waar sant sann sand tosi prawda pravda igaz doğru adevărat"
    " cert истина істина αληθεσ benar 真 참 1 yes y x"
)
_NO = (
    "false falsch faux falso onwaar falskt usann falsk epätosi fałsz nepravda hamis yanliş fals"
    " ложь хибність ψευδεσ salah 假 偽 거짓 0 no n none"
)
_TRUTHS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(["", *_NO.split()], False)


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


def domain_named(word: object) -> str | None:
    """One of nocaps' three: how many of a photo's objects are among COCO's."""
    match = re.fullmatch(r"(in|near|out)[-_ ](?:of[-_ ])?domain", str(word).lower())
    return f"{match[1]}_domain" if match else None


def is_unsure(cell: object) -> bool:
    """ValueError for a word that could mean either, since a wrong guess would pass on an invented caption."""
    truth = _TRUTHS.get(str(cell).strip().casefold())
    if truth is None:
        raise ValueError(f"unsure is {cell!r:.40}; write true or false")
    return truth
