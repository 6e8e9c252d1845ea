"""A hidden note beside an output, of what each shard and loose photo held when it was last read.

The output stays the truth: a source is passed by only if the output has as many of its records as the note
expects. Without the note, every source is opened again, and photos are known by name alone.
"""

import json
import os
from dataclasses import dataclass, field

from captioner.images.formats import EXTRAS
from captioner.io.urls import Location, is_url


@dataclass
class Contents:
    stamp: str = ""
    """The source's. Empty if it has to be read again, as after a cut."""
    photos: int = 0
    checksum: int = 0
    """Of those photos, in order. It tells a shard that was copied or added to from one that was replaced."""
    failures: list[tuple[str, str]] = field(default_factory=list)
    """Each bad photo's name in the shard, and the cause."""
    passed_over: dict[str, int] = field(default_factory=dict)
    lacked: list[str] = field(default_factory=list)
    """The kinds of file whose extra was not installed."""

    @property
    def good_photos(self) -> int:
        return self.photos - len(self.failures) - sum(self.passed_over.get(kind, 0) for kind in EXTRAS)


def note_name(output: str) -> str:
    return f".{output}.sources"


class Ledger:
    def __init__(self, output: Location | None, base: str, has_records: bool) -> None:
        self.base = base
        """The folder from which sources are named."""
        self._note = output and output.beside(note_name(output.name))
        self._contents: dict[str, Contents] = {}
        self._saved = False
        self.was_found = False
        if self._note and has_records:
            with self._note.reporting():
                self._read(self._note)

    def get(self, name: str) -> Contents | None:
        return self._contents.get(name)

    def put(self, name: str, contents: Contents) -> None:
        if self._note:
            self._contents[name], self._saved = contents, False

    def save(self) -> None:
        if self._note and not self._saved:
            text = json.dumps({"base": self.base, "sources": self._contents}, default=vars)
            with self._note.reporting(), self._note.replacing() as file:
                file.write(text.encode())
            self._saved = True

    def _read(self, note: Location) -> None:
        try:
            fields = json.loads(note.system.cat_file(note.path))
            base, sources = str(fields["base"]), fields["sources"]
            self._contents = {name: Contents(**contents) for name, contents in sources.items()}
        except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
            return
        # A second folder may repeat the first one's names, so it is named from the first, unless that moved.
        if is_url(base) or os.path.isdir(f"{base}/"):  # noqa: PTH112
            self.base = base
        self.was_found, self._saved = True, self.base == base
