"""The folder that an output file's names are relative to."""

import json
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from captioner.io.files import write_atomically


class Origin:
    """A second folder added to the file may repeat the first one's names. Its photos must not pass for done,
    so they are named from the first folder: `../second/a.jpg`. A hidden note says which that was, unless it
    is the file's own.
    """

    def __init__(self, output: Path, base: Path, known: Collection[str]) -> None:
        """`base` is this run's folder, and `known` are the names that the file holds."""
        self.home = output.parent
        self._note = output.with_name(f".{output.name}.origin")
        self._base = base
        self._saved = False
        self.folder = self._recall(known) if known else base
        self._is_base = self.folder == base

    def _recall(self, known: Collection[str]) -> Path:
        try:
            relative, absolute, sample, size = json.loads(self._note.read_bytes())
        except (FileNotFoundError, ValueError, TypeError):
            return self.home if _holds_any(self.home, known) else self._base
        # The first survives moving the file and the photos together, and the second moving the file alone.
        for folder in (self.home / relative, Path(absolute)):
            if _holds_any(folder, known):
                return folder.resolve()
        # The folder is gone. Either it has become this one, or it is a disk that has been unplugged.
        with suppress(OSError):
            if (self._base / sample).stat().st_size == size:
                return self._base
        return Path(absolute)

    def name(self, name: str) -> str:
        """From a name relative to this run's folder."""
        return name if self._is_base else os.path.relpath(self._base / name, self.folder).replace(os.sep, "/")

    def save(self, name: str) -> None:
        """Called before each record. The first one's photo is what a moved folder will be known by."""
        if self._saved:
            return
        if self.folder == self.home:
            self._note.unlink(missing_ok=True)
        else:
            places = [os.path.relpath(self.folder, self.home), str(self.folder)]
            sample = [self.name(name), (self._base / name).stat().st_size]
            write_atomically(self._note, json.dumps([*places, *sample]).encode())
        self._saved = True


def _holds_any(folder: Path, names: Collection[str]) -> bool:
    return any(os.path.lexists(f"{folder}/{name}") for name in names)
