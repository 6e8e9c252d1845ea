"""The places that hold a photo's caption: its record, its sidecars and its own file."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from captioner.errors import PhotoError
from captioner.io.files import changed_at
from captioner.library.history import History
from captioner.library.record_names import RecordNames
from captioner.library.saved import SavedTexts
from captioner.records import copies, subjects, xmp
from captioner.records.embedded import Embedded, read_embedded
from captioner.records.keywords import Keywords, merged, without
from captioner.records.output import OutputFile
from captioner.records.record import Record
from captioner.records.sidecars import TextSidecar, Writing, XmpSidecar
from captioner.records.template import PLAIN, Parts, Shape, Template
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
    has_keywords = False
    """It has been given them, although a person may have deleted them all since."""
    deleted_keywords: Keywords = ()
    """Ours, by a person."""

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

    def write(self, record: Record | None, saved: SavedTexts, writing: Writing) -> str:
        """Returns the caption that it then has. Text that is not the model's is saved first.

        A record without text empties a sidecar. With no record, only keywords are written.
        """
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
        self._keywords = record.keywords if record else None
        self.keywords = self._keywords or ()
        self.added = self._added()
        """The keywords that we put there, if that is known."""
        if self.added is not None:
            self.has_keywords = True
        else:  # from another machine, or else a person's own column in a file that is known to be ours
            self.has_keywords = bool(self.keywords) and path not in photo.history.outputs

    def _added(self) -> Keywords | None:
        history = self._photo.history
        if self._keywords is None or self._output.was_widened:
            return None
        if any(self.keywords == tuple(each.keywords or ()) != () for each in history.captions.values()):
            # A kill may have come before the note. A note that agrees knows which were a person's already.
            noted = history.keywords.get(self.key)
            return tuple(noted) if noted is not None and {*noted} <= {*self.keywords} else self.keywords
        return tuple(history.keywords[self.key]) if self.key in history.keywords else None

    def merged(self, new: Keywords) -> tuple[Keywords, Keywords]:
        return merged(self.keywords, self.added or (), new)

    def write(self, record: Record | None, saved: SavedTexts, writing: Writing) -> str:
        layout, keywords = self._output.layout, self._keywords
        if record is None:
            line, record = self.line(), self._output.records[self._row]
        else:
            record = record._replace(name=self._row if self.exists else self._names.name(self._photo.name))
            line = layout.revised(self.line(), record) if self.exists else layout.line(record)
        added = self.added
        if writing.keywords is not None:
            keywords, added = self.merged(writing.keywords)
            line, added = layout.with_keywords(line, keywords), added if writing.keywords else None
        self._save(saved, record.text, kept=layout.notes(line) if self.exists else {})
        self._put(line, record._replace(keywords=keywords), added)
        return record.text

    def line(self) -> str:
        return self._output.line(self._row)

    def take_line(self, line: str, source: "RecordPlace", saved: SavedTexts) -> None:
        """One that the photo had under another name, with all its columns."""
        name = self._names.name(self._photo.name)
        record = Record(name, None, (source.text,), unsure=source.unsure, keywords=source._keywords)
        self._save(saved, record.text, kept={})
        self._put(self._output.layout.renamed(line, name), record, source.added)

    def _save(self, saved: SavedTexts, new: str, kept: dict[str, object]) -> None:
        if not self.exists:
            return
        save, layout = _saver(self._photo, self.path, saved, new), self._output.layout
        save(self._output.records[self._row].text)
        runners_up = {text for each in self._photo.history.captions.values() for text, _ in each.alternatives}
        for title, note in layout.notes(self.line()).items():
            is_ours = (
                {*self.keywords} <= {*(self.added or ())} if title == "keywords" else str(note) in runners_up
            )
            if title not in kept and not is_ours:
                save(str(note))
        for line, record in self._output.repeats.get(self._row, ()):
            for text in (record.text, *map(str, layout.notes(line).values())):
                save(text)

    def _put(self, line: str, record: Record, added: Keywords | None) -> None:
        self._names.note(self._photo.name)
        self._output.put(self._row, line, record)
        self._photo.history.keywords.pop(self.key, None)
        if added is not None:
            self._photo.history.keywords[self.key] = list(added)


class TextPlace(Place):
    """Its `text` is the caption alone, without what a template has put around it."""

    def __init__(self, photo: Photo, key: str, path: str) -> None:
        self._photo, self.file = photo, TextSidecar(path)
        super().__init__(key, path, self.file.text, self.file.changed_at, self.file.exists)
        self.shape: Shape | None = None
        """How its whole text is made up, if that is more than a caption."""
        if self.text and self.is_caption:
            self._recall_shape([shape for shape in reversed(photo.history.shapes) if shape.kind == self.kind])
        self.is_ours = bool(self.shape) or photo.history.is_models(self.text)
        """We wrote the file, although a person may have edited it since."""

    def read_as(self, template: Template, known: Sequence[Parts]) -> None:
        """For a file that the catalogue does not know, as on another machine."""
        is_plain = template.text == PLAIN or any(self.text == parts.caption for parts in known)
        if self.text and self.is_caption and not (self.is_ours or is_plain):
            self._read_as(template, known)

    def write(self, record: Record | None, saved: SavedTexts, writing: Writing) -> str:
        assert record, "it holds keywords only within its text"
        text = writing.shape.text if writing.shape else record.text
        only_reshaped = self.text == record.text and self.shape in self._photo.history.shapes
        if only_reshaped and self.shape and not self.shape.edited:
            self.file.write(text, lambda _: None)
        else:
            self.file.write(text, _saver(self._photo, self.path, saved, single_spaced(text)))
        return record.text if text else ""

    def _recall_shape(self, shapes: list[Shape]) -> None:
        for shape in shapes:
            if single_spaced(shape.text) == self.text:
                self._take(shape)
                return
        if shapes and shapes[0].template != PLAIN and not self._photo.history.is_models(self.text):
            self._read_as(Template(shapes[0].template), [shapes[0].parts], shapes[0].edited)

    def _read_as(self, template: Template, known: Sequence[Parts], edited: bool = False) -> None:
        if parts := template.read(self.text, known):
            edited = edited or all(parts.keywords != each.keywords for each in known)
            self._take(Shape(self.kind, template.text, *parts, edited and "keywords" in template.fields))

    def _take(self, shape: Shape) -> None:
        self.shape, self.text = shape, shape.caption
        self.has_keywords = "keywords" in Template(shape.template).fields


class XmpPlace(Place):
    def __init__(self, photo: Photo, key: str, path: str) -> None:
        self._photo, self.file = photo, XmpSidecar(path)
        super().__init__(key, path, self.file.text, self.file.changed_at, self.file.exists)
        self.marked_as_machines = xmp.is_machine_written(self.file.packet, self.text)
        added = subjects.added(self.file.packet)
        self.has_keywords = added is not None
        self.deleted_keywords = without(added or (), subjects.present(self.file.packet))
        self.our_keywords = without(added or (), self.deleted_keywords)
        self.shadowed: XmpSidecar | None = None
        """`photo.xmp`, where this is `photo.jpg.xmp` and both are there."""
        self.shadows_twin = False
        """That one is a RAW file's, whose edits and machine-written text are not this photo's."""

    @property
    def hidden(self) -> Embedded:
        """What a photo manager would read if this sidecar were not there."""
        own = self._photo.embedded
        if not self.shadowed:
            return own
        packet = self.shadowed.packet
        return own._replace(packet=copies.with_marks(own.packet, packet) if self.shadows_twin else packet)

    @property
    def needs_repair(self) -> bool:  # type: ignore[override]
        return xmp.is_half_corrected(self.file.packet) or copies.hides(self.file.packet, self.hidden)

    def write(self, record: Record | None, saved: SavedTexts, writing: Writing) -> str:
        text, hidden = record.text if record else None, self.hidden
        inherited = hidden.packet if subjects.present(hidden.packet) else self._photo.embedded.packet
        return self.file.write(
            text, _saver(self._photo, self.path, saved, text or ""), hidden, writing, inherited
        )
