"""Finding the photos that annotations name."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from captioner.images import PHOTO_SUFFIXES
from captioner.io.paths import composed, split_suffix
from captioner.library.listing import is_ignored, precedence
from captioner.records.columns import split_named
from captioner.records.names import coco_id

_DEPTH = 2
_NAMES_TRIED = 200


def _is_photo(name: str) -> bool:
    return split_suffix(name)[1] in PHOTO_SUFFIXES


def _with_composed(known: dict[str, str]) -> dict[str, str]:
    return {composed(name): found for name, found in known.items()} | known


def _spelled(name: str, known: dict[str, str]) -> str | None:
    """The exact name comes first: on Linux two may differ only in how an accent is stored."""
    return known.get(name) or known.get(composed(name))


class Tree:
    """A folder and those below it. Each is listed once at most, which beats asking for every photo."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._listings: dict[Path, tuple[list[str], list[str]]] = {}
        self._lookups: dict[tuple[Path, str], tuple[Path, dict[str, str]]] = {}
        self._spellings: dict[Path, dict[str, str]] = {}

    def _listing(self, folder: Path) -> tuple[list[str], list[str]]:
        if folder not in self._listings:
            _, folders, files = next(os.walk(folder), ("", [], []))
            self._listings[folder] = (
                sorted(name for name in folders if not is_ignored(name)),
                sorted(name for name in files if not is_ignored(name)),
            )
        return self._listings[folder]

    def files(self, folder: Path) -> list[str]:
        return self._listing(folder)[1]

    @cached_property
    def folders(self) -> list[Path]:
        """Those near the top: nearest first, and each once, whatever links lead to it."""
        found = {self.root.resolve(): self.root}
        level = [self.root]
        for _ in range(_DEPTH):
            children = [folder / name for folder in level for name in self._listing(folder)[0]]
            level = [child for child in children if found.setdefault(child.resolve(), child) is child]
        return list(found.values())

    def _find(self, folder: Path, name: str) -> Path | None:
        parent, slash, file_name = name.rpartition("/")
        key = folder, parent + slash
        if key not in self._lookups:
            for part in Path(key[1]).parts:
                folder /= part if part.isascii() else _spelled(part, self._subfolders(folder)) or part
            files = self.files(folder)
            stills_last = sorted(filter(_is_photo, files), key=lambda file: -precedence(file, "txt"))
            stems = {file.rpartition(".")[0]: file for file in stills_last}
            self._lookups[key] = folder, _with_composed(stems | {file: file for file in files})
        folder, known = self._lookups[key]
        found = _spelled(file_name, known)
        return folder / found if found else None

    def _subfolders(self, folder: Path) -> dict[str, str]:
        if folder not in self._spellings:
            self._spellings[folder] = _with_composed({name: name for name in self._listing(folder)[0]})
        return self._spellings[folder]

    @cached_property
    def _by_coco_id(self) -> dict[int | None, tuple[Path, str]]:
        folders = reversed(self.folders)
        return {coco_id(name): (f, name) for f in folders for name in self.files(f) if _is_photo(name)}

    def _find_coco(self, name: str) -> Path | None:
        """COCO's photos changed names and folders between 2014 and 2017, but kept their ids."""
        number = coco_id(name.zfill(12) if name.isdecimal() else name)  # a table may give only the id
        return Path(*self._by_coco_id[number]) if number is not None and number in self._by_coco_id else None

    def locate(self, names: Sequence[str], beside: Path, split: str | None) -> list[Path | None]:
        """The photos of one split of one file, from the one folder that holds most of them.

        Taking each from wherever it turns up would give a missing 001.jpg another folder's photo.
        """
        tried = names[:: len(names) // _NAMES_TRIED + 1]

        def held(folder: Path) -> int:
            return sum(self._find(folder, name) is not None for name in tried)

        best = beside
        if held(beside) < len(tried):
            named = {f: set(map(split_named, f.relative_to(self.root).parts)) - {None} for f in self.folders}
            own = [folder for folder, splits in named.items() if split in splits]
            # Other splits' folders are searched only where this split has none of its own.
            others = [folder for folder, splits in named.items() if not (own and splits)]
            others.sort(key=lambda folder: "image" not in folder.name.lower())  # before masks or thumbnails
            best = max([beside, *own, *others], key=held)
        return [self._find(best, name) or self._find_coco(name) for name in names]
