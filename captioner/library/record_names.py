"""What an output file calls each photo."""

import json
import os
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from captioner.io.files import write_atomically
from captioner.io.paths import composed, name_prefix
from captioner.library.inputs import Inputs
from captioner.records.output import OutputFile


class RecordNames:
    """A second folder added to the file may repeat the first one's names. Its photos must not pass for done,
    so they are named from the first folder: `../second/a.jpg`. A hidden note says which that was, unless it
    is the file's own.
    """

    def __init__(self, output: OutputFile, inputs: Inputs) -> None:
        self._output, self._inputs = output, inputs
        self._home = output.path.parent
        self._note = output.path.with_name(f".{output.path.name}.origin")
        self._noted = False
        self.folder = self._recall() if output.records else inputs.base
        self._is_base = self.folder == inputs.base
        self._prefix = cache(lambda folder: name_prefix(inputs.base / folder, self.folder))

    def name(self, name: str) -> str:
        """From a name relative to this run's folder, or a whole path."""
        if self._is_base:
            return name
        folder, slash, file = name.rpartition("/")
        return self._prefix(folder + slash) + file

    def key(self, name: str) -> str:
        """Under which the file holds the photo, or would."""
        return self._respelled(self._output.layout.key(self.name(name)))

    def key_of_path(self, path: str) -> str:
        return self._respelled(
            self._output.layout.key(name_prefix(Path(path).parent, self.folder) + Path(path).name)
        )

    def gone(self) -> list[str]:
        """The recorded photos that are not there."""
        unmatched = self._output.records.keys() - map(self.key, self._inputs.names)
        return [key for key in unmatched if not _holds_any(self.folder, [key])]

    def note(self, name: str) -> None:
        """Called before each record. The first one's photo is what a moved folder will be known by."""
        if self._noted:
            return
        if self.folder == self._home:
            self._note.unlink(missing_ok=True)
        else:
            places = [name_prefix(self.folder, self._home).rstrip("/"), str(self.folder)]
            sample = [self.name(name), (self._inputs.base / name).stat().st_size]
            write_atomically(self._note, json.dumps([*places, *sample]).encode())
        self._noted = True

    def _respelled(self, key: str) -> str:
        if key.isascii() or key in self._output.records:
            return key
        return self._other_spellings.get(composed(key), key)

    @cached_property
    def _other_spellings(self) -> dict[str, str]:
        """On Linux two names may differ only in how an accent is stored, and each keeps its own record."""
        exact = {self._output.layout.key(self.name(name)) for name in self._inputs.names}
        return {composed(key): key for key in self._output.records.keys() - exact}

    def _recall(self) -> Path:
        known, base = self._output.records, self._inputs.base
        try:
            relative, absolute, sample, size = json.loads(self._note.read_bytes())
        except (FileNotFoundError, ValueError, TypeError):
            return self._home if _holds_any(self._home, known) else base
        # The first survives moving the file and the photos together, and the second moving the file alone.
        for folder in (self._home / relative, Path(absolute)):
            if _holds_any(folder, known):
                return folder.resolve()
        # The folder is gone. Either it has become this one, or it is a disk that has been unplugged.
        with suppress(OSError):
            if (base / sample).stat().st_size == size:
                return base
        return Path(absolute)


def _holds_any(folder: Path, names: Iterable[str]) -> bool:
    spellings = (
        each for name in names for each in {name, composed(name), unicodedata.normalize("NFD", name)}
    )
    return any(os.path.lexists(os.path.join(folder, spelling)) for spelling in spellings)  # noqa: PTH118
