"""File names, and naming one path from another. On Windows two may be on drives with no way between them."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import PurePath
from typing import TypeVar

AnyPath = TypeVar("AnyPath", bound=PurePath)


def composed(name: str) -> str:
    """With each accent joined to its letter. macOS stores them apart, and people type them joined."""
    return name if name.isascii() else unicodedata.normalize("NFC", name)


def split_suffix(name: str) -> tuple[str, str]:
    """The name without its extension, and the extension in lower case. Several times faster than Path."""
    stem, dot, suffix = name.rpartition(".")
    if not stem or stem[-1] in "/." or "/" in suffix or os.sep in suffix:  # rare, so left to the slower call
        stem, suffix = os.path.splitext(name)  # noqa: PTH122
        return stem, suffix.lower()
    return stem, dot + suffix.lower()


def common_folder(folders: Sequence[AnyPath]) -> AnyPath:
    """The deepest that holds all those on the first one's drive."""
    common = folders[0]
    for folder in folders:
        common = next((each for each in (common, *common.parents) if folder.is_relative_to(each)), common)
    return common


def name_prefix(folder: PurePath, start: PurePath) -> str:
    """What goes before the name of a file in `folder` to name it from `start`, with `/`."""
    common = common_folder([start, folder])
    if not folder.is_relative_to(common):
        return f"{folder.as_posix().rstrip('/')}/"
    steps = [".."] * (len(start.parts) - len(common.parts)) + list(folder.parts[len(common.parts) :])
    return "".join(f"{step}/" for step in steps)
