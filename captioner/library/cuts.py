"""Telling a last line that a full disk or a power cut broke off from one that a person typed."""

from collections.abc import Iterable

from captioner.library.catalogue import Catalogue
from captioner.library.history import History
from captioner.library.inputs import Inputs
from captioner.library.places import Recording
from captioner.library.saved import SavedTexts
from captioner.records.formats import Text
from captioner.records.text import encode


def mend(recording: Recording, inputs: Inputs, catalogue: Catalogue, saved: SavedTexts) -> None:
    """Drop what we left half written, and refuse the file if it is faulty all the same."""
    output, names = recording
    if output.doubtful_end:
        layout = output.layout
        end = layout.placed(output.doubtful_end, first=True).encode(errors="surrogateescape")
        photo, history, only_a_name = "", History(), False
        for name in inputs.names:
            opening = encode(layout.placed(layout.opening(names.name(name)), first=True))
            only_a_name = only_a_name or opening.startswith(end)
            if end.startswith(opening):
                photo, history = name, catalogue.recall(inputs.path(name))[1]
        was_finished = bool(history.last_text(str(output.path)))
        was_begun = str(output.path) in history.outputs
        if only_a_name or (
            was_begun and any(_starts_of_captions(recording, photo, history, end, was_finished))
        ):
            output.drop_end()
        elif not was_finished and layout.breaks_off(output.doubtful_end):
            saved.add(photo and inputs.path(photo), str(output.path), output.doubtful_end)
            output.drop_end()
    output.check(map(names.name, inputs.names))


def _starts_of_captions(
    recording: Recording, name: str, history: History, end: bytes, was_finished: bool
) -> Iterable[bool]:
    """For each caption that the model has given the photo, whether `end` is its line broken off."""
    output, names = recording
    read = None if output.is_faulty else output.records.get(names.key(name))
    for record in history.captions.values():
        line = encode(output.layout.placed(output.layout.line(record._replace(name=names.name(name))), True))
        if line.startswith(end) and line != end:
            # A person too may shorten a finished line, but not within a word.
            shortened = read and read.text and read.text != record.text and record.text.startswith(read.text)
            if read and isinstance(output.layout, Text) and output.layout.keywords:  # they end the line
                shortened = shortened or (
                    read.text == record.text and read.keywords != tuple(record.keywords or ())
                )
            next_character = line[len(end) :].decode(errors="replace")[0]
            yield not (was_finished and shortened and not next_character.isalnum())
