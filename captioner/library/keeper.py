"""Reading and writing the places of one photo after another, and remembering how they were left."""

import errno
import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from captioner.errors import PhotoError
from captioner.io.paths import split_suffix
from captioner.library.catalogue import Catalogue
from captioner.library.choice import Choice
from captioner.library.counts import shown
from captioner.library.finished import FinishedPhotos
from captioner.library.lookup import SidecarLookup
from captioner.library.places import Photo, Place, Recording, RecordPlace, TextPlace
from captioner.library.saved import SavedTexts
from captioner.records.keywords import joined
from captioner.records.output import SYNC_SECONDS, unwritable
from captioner.records.sidecars import KINDS, Writing
from captioner.records.template import Parts, Template
from captioner.records.text import is_text, single_spaced

log = logging.getLogger(__name__)

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# Changed records cost a new copy of the whole file, so that may take this share of the time at most.
_FLUSHING_SHARE = 0.05


class Keeper:
    def __init__(
        self,
        catalogue: Catalogue,
        lookup: SidecarLookup,
        finished: FinishedPhotos,
        saved: SavedTexts,
        recording: Recording | None,
        sidecars: Sequence[str],
        template: Template | None = None,
    ) -> None:
        self._catalogue, self._lookup, self._finished, self._saved = catalogue, lookup, finished, saved
        self._recording, self._wanted, self._template = recording, sidecars, template
        # A record must not hide a person's sidecar, even of a kind that this run does not write.
        self._read = list(dict.fromkeys([*sidecars, *(KINDS if recording else ())]))
        self._after_flush: list[Callable[[], None]] = []
        self._next_flush = time.monotonic() + SYNC_SECONDS

    @property
    def is_idle(self) -> bool:
        """Whether captions go only to a stream."""
        return not self._read

    def places(self, photo: Photo) -> list[Place]:
        places: list[Place] = []
        if self._recording:
            places.append(RecordPlace(photo, self._recording, self._recording.names.key(photo.name)))
            places[0].wanted = True
        for kind in self._read:
            try:
                places += self._lookup.places(photo, kind, wanted=kind in self._wanted)
            except (PhotoError, OSError) as error:
                if kind in self._wanted:
                    photo.fail(_as_fault(error, getattr(error, "filename", photo.path), "read"))
        if self._template:
            known = _known_parts(photo, places)
            for place in places:
                if isinstance(place, TextPlace):
                    place.read_as(self._template, known)
        return places

    def write(self, photo: Photo, places: list[Place], choice: Choice, overwrite: bool) -> list[Place]:
        """Returns the places written. The record is last, so a photo that has one has the others."""
        history = photo.history
        if choice.shapes:  # as with a caption, the catalogue learns of them before any file does
            history.add_shapes(list(choice.shapes.values()))
            self.remember(photo)
            self._catalogue.commit()
        written: dict[Place, str] = {}
        for place in sorted({**choice.writes, **choice.keywords}, key=lambda place: place.is_record):
            record = choice.writes.get(place)
            origin = choice.source if record is choice.record else place
            writing = Writing(
                by_machine=origin is None or not origin.by_person(history),
                overwrite=overwrite,
                other_picture=place in choice.outdated,
                keywords=choice.keywords.get(place),
                shape=choice.shapes.get(place),
            )
            with reporting(photo, place.path):
                written[place] = place.write(record, self._saved, writing)
                self._mention(photo, place)
        for place in places:
            if place in written:
                history.seen[place.key] = single_spaced(written[place]), history.picture
            elif place not in choice.outdated and (place.text or place.key in history.seen):
                history.seen[place.key] = place.text, history.picture
        followed = {place.kind for place in places if place.wanted}
        history.left_behind = {
            k: v for k, v in history.left_behind.items() if Place.kind_of(k) not in followed
        }
        return list(written)

    def remember(
        self, photo: Photo, state: int | None = None, for_this_model: bool = False, settled: bool = False
    ) -> None:
        """With the `state` of its files, the photo is finished. This never runs ahead of its record."""
        remember = partial(self._remember, photo, state, for_this_model)
        if not (self._recording and self._recording.output.is_waiting(self._recording.names.key(photo.name))):
            remember()
        elif settled:
            self._after_flush.append(remember)

    def remember_moves(self, photos: list[Photo]) -> None:
        for photo in photos:
            self._remember(photo, None, False)
        self._catalogue.commit()

    def flush(self, only_if_due: bool = False) -> None:
        started = time.monotonic()
        if only_if_due and started < self._next_flush:
            return
        after_flush, self._after_flush = self._after_flush, []
        if self._recording:
            self._recording.output.flush()
        for remember in after_flush:
            remember()
        self._catalogue.commit()
        self._next_flush = time.monotonic() + max(
            SYNC_SECONDS, (time.monotonic() - started) / _FLUSHING_SHARE
        )

    def _remember(self, photo: Photo, state: int | None, for_this_model: bool) -> None:
        self._catalogue.remember(photo.path, photo.stamp, photo.history)
        if photo.came_from:
            self._catalogue.note_departure(photo.came_from, photo.history.picture)
        if state is not None:
            self._finished.add(photo.path, state, for_this_model)

    def _mention(self, photo: Photo, place: Place) -> None:
        if place.exists:
            return
        if place.is_record and not is_text(photo.name):
            log.warning("%s: the name is not UTF-8, which some data loaders refuse", shown(photo.path))
        if isinstance(place, TextPlace) and split_suffix(place.path)[0] != split_suffix(photo.path)[0]:
            log.warning("%s: named in full, as another photo has the same stem", shown(place.path))


def _known_parts(photo: Photo, places: list[Place]) -> list[Parts]:
    """The captions and keywords that the photo has outside its text sidecars."""
    known = [
        Parts(place.text, joined(place.keywords) if isinstance(place, RecordPlace) else "")
        for place in places
        if place.text and not isinstance(place, TextPlace)
    ]
    said = photo.history.captions.items()
    return known + [Parts(text, joined(record.keywords or ())) for (_, text), record in said]


@contextmanager
def reporting(photo: Photo, file: str | os.PathLike[str]) -> Iterator[None]:
    """One file that cannot be written fails its photo. A full disk would fail all, so it ends the run."""
    try:
        yield
    except (PhotoError, OSError) as error:
        if isinstance(error, OSError) and error.errno in _DISK_FULL:
            raise unwritable(os.fspath(file), error) from error
        photo.fail(_as_fault(error, os.fspath(file), "written"))


def _as_fault(error: PhotoError | OSError, file: str, verb: str) -> PhotoError:
    return error if isinstance(error, PhotoError) else PhotoError(file, f"cannot be {verb}: {error.strerror}")
