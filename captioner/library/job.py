"""One run over many photos: what is left to do, doing it, and what came of it."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Protocol

from captioner.decoding.options import Options
from captioner.errors import PhotoError
from captioner.io.parallel import core_count, ordered_map
from captioner.library.attention import AttentionPictures
from captioner.library.catalogue import Catalogue
from captioner.library.choice import Choice, Chooser
from captioner.library.counts import Counts, shown
from captioner.library.finished import FinishedPhotos
from captioner.library.identity import identify, stamp
from captioner.library.inputs import Inputs
from captioner.library.keeper import Keeper, reporting
from captioner.library.moves import Fetcher, Tracker
from captioner.library.places import Photo, Place, Recording
from captioner.library.progress import Progress, progress_bar
from captioner.library.tagging import Tagger
from captioner.overlay import NO_ATTENTION
from captioner.records.keywords import joined
from captioner.records.names import name_hash
from captioner.records.output import Stream
from captioner.records.record import Record
from captioner.records.template import Parts
from captioner.records.text import one_line, single_spaced
from captioner.results import Caption

log = logging.getLogger(__name__)

_PARTIAL = f".{'[0-9a-f]' * 32}.partial"  # as files.replacing names them


class Model(Protocol):
    """A loaded model, or a cluster that runs one."""

    digest: str
    has_attention: bool

    def try_many(self, photos: Iterable[str], options: Options) -> Iterator[Caption | PhotoError]: ...


@dataclass
class Job:
    inputs: Inputs
    output: Recording | Stream
    attention: AttentionPictures | None
    catalogue: Catalogue
    finished: FinishedPhotos
    tracker: Tracker
    fetcher: Fetcher
    chooser: Chooser
    tagger: Tagger
    keeper: Keeper
    counts: Counts
    _progress: Progress = field(default_factory=Progress)

    def run(self, load: Callable[[], Model], options: Options, show_progress: bool) -> None:
        """The model is loaded only once a photo needs it."""
        self.counts.passed_over = self.inputs.passed_over
        for failure in self.inputs.failures:
            self._report([failure])
        names = self._unfinished()
        self.counts.done = len(self.inputs.names) - len(names)
        leftovers = self._leftovers(names)
        try:
            with progress_bar(len(names) if show_progress else 0) as self._progress:
                self._caption(filter(self._needs_model, self._photos(names)), load, options)
        finally:
            self.keeper.flush()
        if self.inputs.names or not self.counts.failed:
            self._finish(leftovers)

    def _unfinished(self) -> list[str]:
        names = self.inputs.names
        if self.chooser.overwrite or self.keeper.is_idle:
            return names
        unfinished = self.finished.unfinished(self.inputs)
        if not self.attention:
            return unfinished
        changed = set(unfinished)
        return [name for name in names if name in changed or self._lacks_attention(name)]

    def _photos(self, names: list[str]) -> Iterator[Photo]:
        """Each with its history, and with what it left under another name.

        Those whose places hold another picture's text come last, since that picture may have to fetch it.
        """
        later = []
        for photo, picture in ordered_map(_identified, map(self._recall, names), core_count()):
            if self.keeper.is_idle:
                photo.history.picture = picture or photo.history.picture
                yield photo
            elif photo.history.holds_others(picture or photo.history.picture):
                later.append((photo, picture))
            else:
                yield from self._with_what_they_left([(photo, picture)])
        yield from self._with_what_they_left(later)

    def _recall(self, name: str) -> tuple[Photo, int | None]:
        path = self.inputs.path(name)
        last_stamp, history = self.catalogue.recall(path)
        return Photo(name, path, stamp(path), history), last_stamp

    def _with_what_they_left(self, identified: list[tuple[Photo, str | None]]) -> Iterator[Photo]:
        """All is read, and the moves are in the catalogue, before anything is written. So names may swap."""
        for photo, picture in identified:
            if picture:
                self.tracker.arrive(photo, picture)
        moved = [photo for photo, _ in identified if photo.history.left_behind]
        left = {photo.name: self.fetcher.find(photo, self.keeper.places(photo)) for photo in moved}
        if moved:
            self.keeper.remember_moves(moved)
        for photo, _ in identified:
            for each in left.get(photo.name, ()):
                with reporting(photo, photo.path):
                    self.fetcher.fetch(photo, each, self.keeper.places(photo))
            yield photo

    def _needs_model(self, photo: Photo) -> bool:
        """If not, the photo is done here."""
        if self.keeper.is_idle or self.chooser.overwrite or self._lacks_attention(photo.name):
            return True
        return not self._settle(photo, None)

    def _caption(self, photos: Iterator[Photo], load: Callable[[], Model], options: Options) -> None:
        if (first := next(photos, None)) is None:
            return
        model, waiting = load(), deque[Photo]()
        if self.attention and not model.has_attention:
            log.warning(NO_ATTENTION)
            self.attention = None

        def paths() -> Iterator[str]:
            for photo in chain([first], photos):
                waiting.append(photo)
                yield photo.path

        for outcome in model.try_many(paths(), options):
            photo = waiting.popleft()
            if isinstance(outcome, PhotoError):
                self._report([*photo.faults, outcome])
                self._progress.step()
            else:
                self._take(photo, outcome, model.digest)

    def _take(self, photo: Photo, caption: Caption, model: str) -> None:
        """The catalogue learns of a caption before any file does, so that no kill makes it a person's."""
        fresh, history = Record.of(photo.name, caption), photo.history
        history.captions[history.picture, single_spaced(fresh.text)] = fresh
        self.catalogue.add_caption(history.picture, fresh, model, caption.context)
        if isinstance(self.output, Recording):
            history.outputs = sorted({*history.outputs, str(self.output.output.path)})
        if not self.keeper.is_idle:
            self.keeper.remember(photo)
        self.catalogue.commit()
        if self.attention:
            recorded = self._recorded_name(photo.name)
            with reporting(photo, self.attention.path(recorded)):
                self.attention.write(recorded, photo.path, caption)
        self._settle(photo, fresh)

    def _settle(self, photo: Photo, fresh: Record | None) -> bool:
        """False if that needs the model's caption, `fresh`."""
        state = self.finished.state(photo)
        places = self.keeper.places(photo)
        choice = self.chooser.choose(photo, places, fresh)
        if choice is None or not self.tagger.complete(photo, places, choice, fresh):
            return False
        written = self.keeper.write(photo, places, choice, self.chooser.overwrite)
        if fresh and isinstance(self.output, Stream):
            with self._progress.printing():
                self.output.write(self._printed(photo, choice, self.output))
        in_conflict = self._mention(photo, places, choice, fresh)
        if not self.keeper.is_idle:
            state = self.finished.state(photo) if written else state
            unsure_only = choice.doubts_keywords or (choice.held_back and isinstance(self.output, Stream))
            self.keeper.remember(
                photo, None if photo.faults or in_conflict else state, unsure_only, settled=True
            )
            self.keeper.flush(only_if_due=True)
        self._count(photo, choice, written, fresh)
        self._progress.step()
        return True

    def _printed(self, photo: Photo, choice: Choice, stream: Stream) -> Record:
        """Plain text shows what a template makes of the caption."""
        record = choice.record._replace(name=photo.name, keywords=choice.found)
        if not (self.tagger.template and stream.layout.name == "text"):
            return record
        shaped = self.tagger.template.filled(Parts(record.text, joined(choice.found or ())))
        return record._replace(captions=(shaped,))

    def _mention(self, photo: Photo, places: list[Place], choice: Choice, fresh: Record | None) -> bool:
        """Returns whether there is a conflict between places that this run keeps alike."""
        if fresh and fresh.unsure and not choice.source:
            held_back = choice.held_back and any(place.wanted and not place.is_record for place in places)
            note = "; no sidecar written" if held_back else ""
            log.warning(
                "%s: unsure: the model does not know what this is (confidence %.2f)%s",
                shown(photo.path),
                fresh.confidence,
                note,
            )
        elif fresh and choice.doubts_keywords and self.tagger.needs_keywords:
            log.warning(
                "%s: unsure: the model does not know what this is (confidence %.2f); no keywords added",
                shown(photo.path),
                fresh.confidence,
            )
        if choice.carried_over:
            log.warning(
                "%s: the picture has changed, but a person's text in %s was kept; --overwrite replaces it",
                shown(photo.path),
                shown(choice.carried_over[0].path),
            )
        if choice.rivals:
            self.counts.conflicts += 1
            texts = " and ".join(
                f"{shown(each.path)} has {one_line(each.text)!r:.200}" for each in choice.rivals
            )
            log.warning("%s: %s; all are kept, so make them alike or delete one", shown(photo.path), texts)
        stand_ins = [place.stand_in for place in places if place.wanted]
        return len({place.text for place in choice.rivals if place.wanted or place in stand_ins}) > 1

    def _count(self, photo: Photo, choice: Choice, written: list[Place], fresh: Record | None) -> None:
        counts = self.counts
        counts.from_sidecars += bool(choice.source) and any(p.is_record and not p.exists for p in written)
        counts.unshaped += choice.unshaped
        is_new = choice.record is fresh or self.chooser.overwrite or not self.tagger.needs_keywords
        if photo.faults:
            self._report(photo.faults)
        elif fresh and is_new:
            counts.captioned += 1
            counts.unsure += fresh.unsure and not choice.source
        else:
            counts.done += 1
            if any(not place.text and not place.is_record and place in choice.writes for place in written):
                counts.given_sidecar += 1
            elif any(choice.keywords.get(place) for place in written):
                counts.given_keywords += 1
            else:
                counts.updated += bool(written or photo.fetched)

    def _report(self, faults: Iterable[PhotoError]) -> None:
        self.counts.failed += 1
        for fault in faults:
            log.error("%s: %s", shown(fault.name), fault.cause)

    def _recorded_name(self, name: str) -> str:
        return self.output.names.name(name) if isinstance(self.output, Recording) else name

    def _lacks_attention(self, name: str) -> bool:
        return self.attention is not None and not self.attention.path(self._recorded_name(name)).exists()

    def _leftovers(self, names: list[str]) -> list[Path]:
        """A killed run may leave a half-written file. One that outlasts this run cannot be a live run's."""
        folders = set()
        for name in {name.rpartition("/")[0]: name for name in names}.values():
            if not self.keeper.is_idle:
                folders.add(Path(self.inputs.path(name)).parent)
            if self.attention:
                folders.add(self.attention.path(self._recorded_name(name)).parent)
            if isinstance(self.output, Recording):
                folders.add(self.output.output.path.parent)
        return [path for folder in folders for path in folder.glob(_PARTIAL)]

    def _finish(self, leftovers: list[Path]) -> None:
        if isinstance(self.output, Stream):
            self.output.finish()
        else:
            file, names = self.output
            file.finish()
            # Their records stay, since the disk may only be unplugged, but a data loader would trip on them.
            if gone := names.gone():
                log.warning(
                    "%d recorded photos are no longer there, such as %s", len(gone), one_line(min(gone))
                )
            if file.repeats:
                log.warning(
                    "%s: %d photos have several records; --overwrite leaves one each",
                    shown(str(file.path)),
                    len(file.repeats),
                )
        for path in leftovers:
            with suppress(OSError):
                path.unlink()


def _identified(recalled: tuple[Photo, int | None]) -> tuple[Photo, str | None]:
    """With its picture, if that is new to the path. A file that cannot be read is taken to be unchanged."""
    photo, last_stamp = recalled
    history = photo.history
    picture = None if photo.stamp == last_stamp else identify(photo.path)
    if picture is None:
        history.picture = history.picture or f"unread {name_hash(photo.path):x}"
    return photo, None if picture == history.picture and last_stamp is not None else picture
