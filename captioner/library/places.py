"""The places that hold a photo's caption: its record, its sidecars and its own file."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from captioner.errors import PhotoError
from captioner.io.files import changed_at
from captioner.library.history import History
from captioner.library.record_names import RecordNames
from captioner.library.saved import SavedTexts
from captioner.records import copies, xmp
from captioner.records.embedded import Embedded, read_embedded
from captioner.records.output import OutputFile
from captioner.records.record import Record
from captioner.records.sidecars import TextSidecar, Writing, XmpSidecar
from captioner.records.text import MAX_CAPTION_CHARACTERS, is_text, single_spaced


class Recording(NamedTuple):
    """An output file, and what it calls each photo."""

    output: OutputFile
    names: RecordNames


@dataclass
class Photo:
    name: str
    """Relative to the run's folder."""
    path: str
    stamp: int
    history: History = field(default_factory=History)
    came_from: str | None = None
    """The path that its picture has been found to have left, in this run."""
    revisited: set[str] = field(default_factory=set)
    """For a picture that has come back to this path, the keys of the places that it had then."""
    fetched: bool = False
    """A sidecar or a record has followed it here."""
    faults: list[PhotoError] = field(default_factory=list)

    def fail(self, fault: PhotoError) -> None:
        if all(str(fault) != str(known) for known in self.faults):
            self.faults.append(fault)

    @cached_property
    def embedded(self) -> Embedded:
        return read_embedded(self.path)

    @cached_property
    def arrived_at(self) -> int:
        try:
            return changed_at(os.stat(self.path))  # noqa: PTH116
        except OSError:
            return 0


class Place:
    """As it is now. This one is only read; the subclasses can be written."""

    is_record = False
    unsure = False
    """It is marked so."""
    marked_as_machines = False
    needs_repair = False
    """Its text is right, but something around the text is not."""

    def __init__(self, key: str, path: str, text: str, changed_at: int = 0, exists: bool = True) -> None:
        self.key, self.path, self.changed_at, self.exists = key, path, changed_at, exists
        self.is_caption = len(text) <= MAX_CAPTION_CHARACTERS and is_text(text)
        """Other text is left where it is, and is never copied."""
        self.text = single_spaced(text[:MAX_CAPTION_CHARACTERS])
        self.wanted = False
        """The user has asked for it to be written."""
        self.stand_in: Place | None = None
        """A place that photo managers or trainers read when this one is empty."""

    @staticmethod
    def kind_of(key: str) -> str:
        """A sidecar's key is its kind, after `full` if it is not named after the photo's stem."""
        return key.removeprefix("full ")

    @property
    def kind(self) -> str:
        return self.kind_of(self.key)

    def by_person(self, history: History) -> bool:
        return not self.marked_as_machines and history.is_persons(self.text)

    def write(self, record: Record, saved: SavedTexts, writing: Writing) -> None:
        """Text that is not the model's is saved first. A record without text empties a sidecar."""
        raise NotImplementedError


def _saver(photo: Photo, path: str, saved: SavedTexts, new: str) -> Callable[[str], None]:
    def save(text: str) -> None:
        if (plain := single_spaced(text)) and plain != new and not photo.history.is_models(plain):
            saved.add(photo.path, path, text)

    return save


class RecordPlace(Place):
    is_record = True

    def __init__(self, photo: Photo, recording: Recording, key: str) -> None:
        """`key` is the photo's in the output."""
        output, names = recording
        record = output.records.get(key)
        path = str(output.path)
        super().__init__(path, path, record.text if record else "", output.changed_at, record is not None)
        self.unsure = bool(record and record.unsure)
        self._photo, self._output, self._names, self._row = photo, output, names, key

    def write(self, record: Record, saved: SavedTexts, writing: Writing) -> None:
        layout = self._output.layout
        record = record._replace(name=self._row if self.exists else self._names.name(self._photo.name))
        line = layout.revised(self._output.line(self._row), record) if self.exists else layout.line(record)
        self._save(saved, record.text, kept=layout.notes(line) if self.exists else {})
        self._put(line, record)

    def line(self) -> str:
        return self._output.line(self._row)

    def take_line(self, line: str, record: Record, saved: SavedTexts) -> None:
        """One that the photo had under another name, with all its columns."""
        name = self._names.name(self._photo.name)
        self._save(saved, record.text, kept={})
        self._put(self._output.layout.renamed(line, name), record._replace(name=name))

    def _save(self, saved: SavedTexts, new: str, kept: dict[str, object]) -> None:
        if not self.exists:
            return
        save, layout = _saver(self._photo, self.path, saved, new), self._output.layout
        save(self._output.records[self._row].text)
        runners_up = {text for each in self._photo.history.captions.values() for text, _ in each.alternatives}
        for title, note in layout.notes(self.line()).items():
            if title not in kept and str(note) not in runners_up:
                save(str(note))
        for line, record in self._output.repeats.get(self._row, ()):
            for text in (record.text, *map(str, layout.notes(line).values())):
                save(text)

    def _put(self, line: str, record: Record) -> None:
        self._names.note(self._photo.name)
        self._output.put(self._row, line, record)


class TextPlace(Place):
    def __init__(self, photo: Photo, key: str, path: str) -> None:
        self._photo, self.file = photo, TextSidecar(path)
        super().__init__(key, path, self.file.text, self.file.changed_at, self.file.exists)

    def write(self, record: Record, saved: SavedTexts, writing: Writing) -> None:
        self.file.write(record.text, _saver(self._photo, self.path, saved, record.text))


class XmpPlace(Place):
    def __init__(self, photo: Photo, key: str, path: str) -> None:
        self._photo, self.file = photo, XmpSidecar(path)
        super().__init__(key, path, self.file.text, self.file.changed_at, self.file.exists)
        self.marked_as_machines = xmp.is_machine_written(self.file.packet, self.text)
        self.shadowed: XmpSidecar | None = None
        """`photo.xmp`, where this is `photo.jpg.xmp` and both are there."""

    @property
    def hidden(self) -> Embedded:
        """What a photo manager would read if this sidecar were not there."""
        own = self._photo.embedded
        return own._replace(packet=self.shadowed.packet) if self.shadowed else own

    @property
    def needs_repair(self) -> bool:  # type: ignore[override]
        return xmp.is_half_corrected(self.file.packet) or copies.hides(self.file.packet, self.hidden)

    def write(self, record: Record, saved: SavedTexts, writing: Writing) -> None:
        save = _saver(self._photo, self.path, saved, record.text)
        self.file.write(record.text, save, self.hidden, writing)
