"""Finding the photos that annotations name."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from captioner.datasets.columns import split_named
from captioner.datasets.records import coco_id
from captioner.images import PHOTO_SUFFIXES

_JUNK_FOLDERS = ("__MACOSX", "@eaDir")
_NAMES_TRIED = 200


def is_photo(name: str) -> bool:
    return f".{name.rpartition('.')[2].lower()}" in PHOTO_SUFFIXES


class Tree:
    """A folder and those below it. Each is listed once at most, which beats asking for every photo."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._listings: dict[Path, tuple[list[str], list[str]]] = {}
        self._lookups: dict[tuple[Path, str], dict[str, str]] = {}

    def _listing(self, folder: Path) -> tuple[list[str], list[str]]:
        if folder not in self._listings:
            _, folders, files = next(os.walk(folder), ("", [], []))
            self._listings[folder] = (
                sorted(name for name in folders if name[0] != "." and name not in _JUNK_FOLDERS),
                sorted(name for name in files if name[0] != "."),
            )
        return self._listings[folder]

    def files(self, folder: Path) -> list[str]:
        return self._listing(folder)[1]

    def folders(self, depth: int) -> list[Path]:
        """Nearest first, and each once, whatever links lead to it."""
        found = {self.root.resolve(): self.root}
        level = [self.root]
        for _ in range(depth):
            children = [folder / name for folder in level for name in self._listing(folder)[0]]
            level = [child for child in children if found.setdefault(child.resolve(), child) is child]
        return list(found.values())

    def _find(self, folder: Path, name: str) -> Path | None:
        parent, slash, file_name = name.rpartition("/")
        key = folder, parent + slash
        if key not in self._lookups:
            files = self.files(folder / key[1])
            stems = {file.rpartition(".")[0]: file for file in files if is_photo(file)}
            self._lookups[key] = stems | {file: file for file in files}
        found = self._lookups[key].get(file_name)
        return folder / (key[1] + found) if found else None

    @cached_property
    def _by_coco_id(self) -> dict[int | None, tuple[Path, str]]:
        folders = reversed(self.folders(2))
        return {coco_id(name): (f, name) for f in folders for name in self.files(f) if is_photo(name)}

    def _find_coco(self, name: str) -> Path | None:
        """COCO's photos changed names and folders between 2014 and 2017, but kept their ids."""
        number = coco_id(name)
        return Path(*self._by_coco_id[number]) if number is not None and number in self._by_coco_id else None

    def locate(self, names: Sequence[str], beside: Path, split: str | None) -> list[Path | None]:
        """The photos of one split of one file, from the one folder that holds most of them.

        Taking each from wherever it turns up would give a missing 001.jpg another folder's photo.
        """
        tried = names[:: len(names) // _NAMES_TRIED + 1]

        def merit(folder: Path) -> tuple[int, bool, bool]:
            parts = folder.relative_to(self.root).parts
            return (
                sum(self._find(folder, name) is not None for name in tried),
                split is not None and split in map(split_named, parts),
                any(word in folder.name.lower() for word in ("image", "photo")),
            )

        best = beside
        if merit(beside)[0] < len(tried):
            best = max(self.folders(2), key=merit)
            best = best if merit(best)[0] > merit(beside)[0] else beside
        return [self._find(best, name) or self._find_coco(name) for name in names]
