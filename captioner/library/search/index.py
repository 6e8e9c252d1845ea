"""Each photo's entry in the catalogue, brought up to date with its file."""

import logging
import os
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile

from captioner.errors import PhotoError
from captioner.images import load_pixels, picture_digest
from captioner.inference import DEFAULTS, Captioner
from captioner.io.parallel import core_count, ordered_map
from captioner.library.catalogue import Catalogue, Entry
from captioner.library.identity import identify, stamp
from captioner.library.progress import progress_bar
from captioner.records.record import Record

log = logging.getLogger(__name__)

COMMIT_SECONDS = 1.0
MANY = 100
"""Photos. Fewer take too little time to be worth a word."""


@dataclass
class Index:
    """Photos are only read. Each picture goes through the model once, whatever its names."""

    catalogue: Catalogue
    model: str
    """The digest."""
    width: int
    load: Callable[[], Captioner]
    show_progress: bool = False
    failures: list[PhotoError] = field(default_factory=list)
    _next_commit: float = 0.0

    def entries(self, paths: Sequence[str]) -> list[Entry | None]:
        """None, with an error in `failures`, for a photo that cannot be read."""
        found, stamps = self._unchanged(paths)
        try:
            waiting = self._identify(paths, stamps, found)
            self._describe(paths, waiting, found)
        except KeyboardInterrupt:
            done = len(found) - found.count(None)
            log.info("Interrupted: %s of %s photos are indexed, and stay so.", f"{done:,}", f"{len(found):,}")
            raise
        finally:
            self.catalogue.commit()
        return found

    def _unchanged(self, paths: Sequence[str]) -> tuple[list[Entry | None], dict[int, int]]:
        """The entries of the files that are as a search last saw them, and the stamps of the others."""
        found: list[Entry | None] = [None] * len(paths)
        stamps, folders = {}, defaultdict(list)
        for place, path in enumerate(paths):
            folders[path[: path.rfind(os.sep) + 1]].append(place)
        for folder, places in folders.items():
            known, start = self.catalogue.searched(os.path.dirname(folder), self.model), len(folder)  # noqa: PTH120
            for place in places:
                row, now = known.get(os.fsencode(paths[place][start:])), stamp(paths[place])
                if row and row[0] == now and self._is_whole(entry := row[1:]):
                    found[place] = entry
                else:
                    stamps[place] = now
        return found, stamps

    def _is_whole(self, entry: Entry) -> bool:
        return type(entry[0]) is type(entry[1]) is bytes and len(entry[0]) == self.width

    def _identify(
        self, paths: Sequence[str], stamps: dict[int, int], found: list[Entry | None]
    ) -> dict[str, list[int]]:
        """Fills in pictures that were captioned, moved or copied. Returns the places of each of the rest."""

        def identified(known: tuple[int, str | None]) -> tuple[int, str | None]:
            return known[0], known[1] or identify(paths[known[0]])

        recalled = ((place, self.catalogue.picture_at(paths[place], now)) for place, now in stamps.items())
        waiting, by_other_models, damaged = defaultdict(list), 0, 0
        with progress_bar(len(stamps) if self.show_progress and len(stamps) > MANY else 0) as progress:
            for place, picture in ordered_map(identified, recalled, core_count()):
                progress.step()
                if picture is None:
                    self._can_read(paths[place], picture_digest)
                    continue
                self.catalogue.note_searched(paths[place], stamps[place], picture)
                entries = self.catalogue.entries(picture)
                if (entry := entries.pop(self.model, None)) and self._is_whole(entry):
                    found[place] = entry
                else:
                    waiting[picture].append(place)
                    by_other_models += bool(entries)
                    damaged += bool(entry)
                self._commit_if_due()
        if damaged:
            log.warning("The index was damaged for %s photos, which are indexed again.", f"{damaged:,}")
        if by_other_models > MANY:
            log.info(
                "%s of these photos are indexed for another model; --model with its name needs no new pass.",
                f"{by_other_models:,}",
            )
        return waiting

    def _describe(
        self, paths: Sequence[str], waiting: dict[str, list[int]], found: list[Entry | None]
    ) -> None:
        # A library with a damaged photo in it should not load the model for every query.
        def is_damaged(picture: str) -> bool:
            return not any(
                self._can_read(paths[each], lambda path: load_pixels(path, 1)) for each in waiting[picture]
            )

        if not (pictures := list(dropwhile(is_damaged, waiting))):
            return
        model = self.load()
        if len(pictures) > 1:
            log.info("Indexing %s photos. Later searches look only at new ones.", f"{len(pictures):,}")
        outcomes = model.try_many((paths[waiting[picture][0]] for picture in pictures), DEFAULTS)
        with progress_bar(len(pictures) if self.show_progress else 0) as progress:
            for picture, outcome in zip(pictures, outcomes, strict=True):
                if isinstance(outcome, PhotoError):
                    self.failures += [PhotoError(paths[each], outcome.cause) for each in waiting[picture]]
                else:
                    entry = self.catalogue.add_entry(
                        picture, Record.of("", outcome), self.model, outcome.context
                    )
                    for place in waiting[picture]:
                        found[place] = entry
                progress.step()
                self._commit_if_due()

    def _can_read(self, path: str, read: Callable[[str], object]) -> bool:
        try:
            read(path)
        except PhotoError as error:
            self.failures.append(error)
            return False
        return True

    def _commit_if_due(self) -> None:
        if time.monotonic() >= self._next_commit:
            self.catalogue.commit()
            self._next_commit = time.monotonic() + COMMIT_SECONDS
