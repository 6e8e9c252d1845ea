"""Following a picture to its new name, with its history, its sidecars and its record."""

from bisect import bisect
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from captioner.errors import PhotoError
from captioner.library.catalogue import Catalogue
from captioner.library.history import History
from captioner.library.identity import identify, stamp
from captioner.library.lookup import SidecarLookup
from captioner.library.places import Photo, Place, Recording, RecordPlace, TextPlace, XmpPlace
from captioner.library.saved import SavedTexts
from captioner.records.record import Record
from captioner.records.sidecars import KINDS, Sidecar, Writing

EDITED_COPY_COSINE = 0.8
"""Between summaries. Of 30 COCO photos, resized, brightened or square copies were above 0.82, and other
photos below 0.73."""


class Tracker:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._vacated: dict[str, list[str]] = {}
        self._moved: set[str] = set()

    def arrive(self, photo: Photo, picture: str) -> None:
        """Note that a picture has come to the photo's path, perhaps from another."""
        history = photo.history
        if history.picture != picture:
            history.earlier = [
                each for each in (*history.earlier, history.picture) if each not in ("", picture)
            ]
            history.picture, history.left_behind = picture, {}
        history.captions |= self._catalogue.captions(picture)
        photo.came_from = self._take_vacated(picture, photo.path)
        if photo.came_from:
            self._moved.add(picture)
            photo.revisited = {key for key, (_, about) in history.seen.items() if about == picture}
            _inherit(history, self._catalogue.recall(photo.came_from)[1], photo.came_from)
        elif not history.seen:  # a copy may have come with its sidecars
            history.add_shapes(self._catalogue.shapes(picture))

    def is_replaced(self, photo: Photo, earlier: str) -> bool | None:
        """Resizing a training set must not cost its corrections, so only another scene counts."""
        if photo.came_from or earlier in self._moved:
            return True
        old, new = self._catalogue.summary(earlier), self._catalogue.summary(photo.history.picture)
        if old is None or new is None:
            return False if old is None else None
        if not (old.size and new.size):  # someone else's model gives no summary to judge by
            return False
        return old.shape != new.shape or bool(
            old @ new <= EDITED_COPY_COSINE * np.linalg.norm(old) * np.linalg.norm(new)
        )

    def _take_vacated(self, picture: str, path: str) -> str | None:
        """Of the paths that the picture has left, the nearest by name."""
        vacated = self._vacated.get(picture)
        if vacated is None:
            known = self._catalogue.paths_of(picture)
            vacated = sorted(
                old for old, was in known if old != path and stamp(old) != was and identify(old) != picture
            )
            if vacated or len(known) > 1:  # or each of many copies would look at all the others
                self._vacated[picture] = vacated
        if not vacated:
            return None
        after = bisect(vacated, path)
        nearest = [index for index in (after - 1, after) if 0 <= index < len(vacated)]
        parents = set(Path(path).parents)
        return vacated.pop(max(nearest, key=lambda i: len(parents.intersection(Path(vacated[i]).parents))))


def _inherit(history: History, old: History, path: str) -> None:
    seen = {key: text for key, (text, picture) in old.seen.items() if text and picture == history.picture}
    history.left_behind = old.left_behind | {key: (path, text) for key, text in seen.items()}
    history.seen = {key: (text, history.picture) for key, text in seen.items()} | history.seen
    history.superseded = list(old.superseded)
    history.doubted = list(dict.fromkeys(history.doubted + old.doubted))
    history.add_shapes(old.shapes)


class LeftBehind(NamedTuple):
    """A place under a photo's old name, as it was read."""

    key: str
    place: Place
    line: str = ""


class Fetcher:
    """Only what is still in the user's files is fetched, so a caption that they deleted stays deleted."""

    def __init__(
        self,
        catalogue: Catalogue,
        lookup: SidecarLookup,
        saved: SavedTexts,
        base: Path,
        recording: Recording | None,
    ) -> None:
        self._catalogue, self._lookup, self._saved = catalogue, lookup, saved
        self._base, self._recording = base, recording

    def find(self, photo: Photo, places: Sequence[Place]) -> list[LeftBehind]:
        """What the photo lacks and has left behind."""
        history, found = photo.history, []

        def lacks_it(place: Place) -> bool:
            is_old = place.key in photo.revisited and place.changed_at <= photo.arrived_at
            return is_old or not place.text or bool(history.earlier_picture(place, photo.arrived_at))

        for key, (path, _) in history.left_behind.items():
            if (alike := _of_kind(places, key)) and all(map(lacks_it, alike)):
                with suppress(OSError, PhotoError):  # what cannot be read stays where it is
                    if place := self._left_at(path, key, history.picture):
                        found.append(
                            LeftBehind(key, place, place.line() if isinstance(place, RecordPlace) else "")
                        )
        return found

    def fetch(self, photo: Photo, left: LeftBehind, places: Sequence[Place]) -> None:
        source, history = left.place, photo.history
        old_path, last_text = history.left_behind[left.key]
        record = Record(None, None, (source.text,), unsure=source.unsure)
        targets = _of_kind(places, left.key)[:1]
        if targets and isinstance(source, XmpPlace) and self._lookup.has_both_names(photo):
            targets = [self._lookup.place(photo, left.key)]
        for target in targets:
            if isinstance(source, RecordPlace) and isinstance(target, RecordPlace):
                target.take_line(left.line, source, self._saved)
                self._drop_record(old_path, left.line)
            elif isinstance(source, XmpPlace) and isinstance(target, XmpPlace) and target.exists:
                # It may hold a photographer's edits, so it is not replaced whole.
                writing = Writing(
                    not source.by_person(history), other_picture=True, keywords=source.our_keywords
                )
                target.write(record, self._saved, writing)
            elif isinstance(source, TextPlace | XmpPlace) and isinstance(target, TextPlace | XmpPlace):
                is_edited = isinstance(target, TextPlace) and target.shape and target.shape.edited
                if target.text and (target.by_person(history) or is_edited):
                    self._saved.add(photo.path, target.path, target.file.text)
                target.file.replace(source.file.content)
                if source.path != target.path:
                    self._drop_sidecar(old_path, source.file)
            history.seen[target.key], photo.fetched = (last_text, history.picture), True

    def _left_at(self, path: str, key: str, picture: str) -> Place | None:
        old, kind = Photo(path, path, 0, self._catalogue.recall(path)[1]), Place.kind_of(key)
        text, about = old.history.seen.get(key, ("", ""))
        if self._recording and kind not in KINDS:
            place: Place = RecordPlace(old, self._recording, self._recording.names.key_of_path(path))
        else:
            place = self._lookup.place(old, key)
        sharers = [old.history, *(self._catalogue.namesakes(path).values() if key in KINDS else ())]
        is_models = any(history.is_models(place.text) for history in sharers)
        if is_models and (picture, place.text) not in old.history.captions:
            return None
        # Where another picture has taken the old name, a later edit is about that one.
        is_about_it = place.text == text or not old.arrived_at or place.changed_at < old.arrived_at
        return place if place.text and about == picture and is_about_it else None

    def _drop_record(self, old_path: str, line: str) -> None:
        assert self._recording
        output, names = self._recording
        key = names.key_of_path(old_path)
        if key in output.records and output.line(key) == line and key not in output.repeats:
            output.remove(key)

    def _drop_sidecar(self, old_path: str, sidecar: Sidecar) -> None:
        """Not outside the folders given, nor if it may serve another file, such as the photo's RAW twin."""
        path, old = Path(sidecar.path), Path(old_path)
        with suppress(OSError):
            shared = path.stem != old.name and self._lookup.neighbours(str(old.parent)).has_twin(old.name)
            if path.is_relative_to(self._base) and not shared and path.read_bytes() == sidecar.content:
                path.unlink()


def _of_kind(places: Sequence[Place], key: str) -> list[Place]:
    return [place for place in places if place.wanted and place.kind == Place.kind_of(key)]
