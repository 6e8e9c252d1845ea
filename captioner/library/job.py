"""One run over many photos: what is left to do, doing it, and what came of it."""

import errno
import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from captioner.errors import PhotoError
from captioner.library.formats import Record, one_line
from captioner.library.inputs import Inputs
from captioner.library.origin import Origin
from captioner.library.output import Output, unwritable
from captioner.library.pictures import Pictures
from captioner.library.sidecars import Sidecars
from captioner.results import Caption

log = logging.getLogger(__name__)

_PARTIAL = f".{'[0-9a-f]' * 32}.partial"  # as files.replacing names them
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_KINDS_SHOWN = 8


@dataclass
class Tally:
    captioned: int = 0
    done: int = 0
    failed: int = 0
    unsure: int = 0
    """Of those captioned."""
    copied: int = 0
    """Of those already done, the ones whose sidecar was missing and was written from their record."""
    passed_over: Counter[str] = field(default_factory=Counter)

    def __str__(self) -> str:
        def part(count: int, label: str, detail: str) -> str:
            return f"{count:,} {label}" + (f" ({detail})" if detail else "")

        common = self.passed_over.most_common(_KINDS_SHOWN)
        rest = self.passed_over.total() - sum(count for _, count in common)
        kinds = [f"{count:,} {one_line(kind)}" for kind, count in [*common, ("other", rest)] if count]
        return ", ".join(
            [
                part(self.captioned, "captioned", f"{self.unsure:,} unsure" if self.unsure else ""),
                part(self.done, "already done", f"{self.copied:,} given a sidecar" if self.copied else ""),
                part(self.failed, "failed", ""),
                part(self.passed_over.total(), "passed over", ", ".join(kinds)),
            ]
        )


@dataclass
class Job:
    inputs: Inputs
    output: Output
    origin: Origin | None
    """None where the output is a stream and not a file."""
    sidecars: Sequence[Sidecars]
    pictures: Pictures | None
    overwrite: bool
    keep_unsure: bool
    tally: Tally = field(default_factory=Tally)
    _leftovers: list[Path] = field(default_factory=list)

    def plan(self) -> list[str]:
        """Settle all that needs no model, and return the names of the photos that do."""
        self.tally.passed_over = self.inputs.passed_over
        for failure in self.inputs.failures:
            self._fail(failure)
        pending, uncopied, unmatched = [], [], set(self.output.records)
        for name in self.inputs.names:
            record = self._record(name)
            if record:
                unmatched.discard(record.key)
            lacking = self._lacks_sidecar(name, record)
            if self._needs_model(name, record, lacking):
                pending.append(name)
            elif lacking and record:
                uncopied.append((name, record.text))
            else:
                self.tally.done += 1
        self._warn_of_gone(unmatched)
        if pending or uncopied:
            self._find_leftovers()
        for name, text in uncopied:
            if self._write_sidecars(name, text):
                self.tally.done += 1
                self.tally.copied += 1
        return pending

    def take(self, name: str, outcome: Caption | PhotoError) -> None:
        """Write one photo's results. The record is last, so a photo that has one has all the others."""
        if isinstance(outcome, PhotoError):
            self._fail(outcome)
            return
        photo, recorded, failed = self.inputs.path(name), self._recorded_name(name), self.tally.failed
        if self.pictures:
            with self._reporting(self.pictures.path(recorded)):
                self.pictures.write(recorded, photo, outcome)
        record = self._record(name)
        # A record may have been corrected by hand, so a missing sidecar follows it and not the model.
        text, unsure = (
            (record.text, record.unsure) if record and record.text else (outcome.text, outcome.unsure)
        )
        held_back = unsure and not self.keep_unsure
        if not held_back:
            self._write_sidecars(name, text)
        if record is None:
            if self.origin:
                self.origin.save(name)
                if _STRAY_BYTE.search(recorded):
                    log.warning("%s: the name is not UTF-8, which some data loaders refuse", shown(photo))
            self.output.write(recorded, outcome)
        if outcome.unsure:
            note = "; no sidecar written" if held_back and self.sidecars else ""
            log.warning("%s: unsure: unlike the photos that the model knows%s", shown(photo), note)
        if self.tally.failed == failed:
            self.tally.captioned += 1
            self.tally.unsure += outcome.unsure
        else:
            self.tally.failed = failed + 1

    def finish(self) -> None:
        self.output.finish()
        for path in self._leftovers:
            with suppress(OSError):
                path.unlink()

    def _recorded_name(self, name: str) -> str:
        return self.origin.name(name) if self.origin else name

    def _record(self, name: str) -> Record | None:
        if self.overwrite or not self.output.records:
            return None
        return self.output.records.get(self.output.layout.key(self._recorded_name(name)))

    def _lacks_sidecar(self, name: str, record: Record | None) -> bool:
        if self.overwrite or not self.sidecars or (record and record.unsure and not self.keep_unsure):
            return False
        photo = self.inputs.path(name)
        return not all(sidecars.has_caption(photo) for sidecars in self.sidecars)

    def _needs_model(self, name: str, record: Record | None, lacks_sidecar: bool) -> bool:
        if self.overwrite or (record is None and (self.origin or not self.sidecars)):
            return True
        if lacks_sidecar and not (record and record.text):
            return True
        return self.pictures is not None and not os.path.exists(self.pictures.path(self._recorded_name(name)))  # noqa: PTH110

    def _write_sidecars(self, name: str, text: str) -> bool:
        photo, failed = self.inputs.path(name), self.tally.failed
        text = " ".join(text.split())  # an edited record may run to several lines
        for sidecars in self.sidecars:
            with self._reporting(sidecars.path(photo)):
                sidecars.write(photo, text)
        return self.tally.failed == failed

    def _warn_of_gone(self, names: set[str]) -> None:
        """Their records stay, since the disk may only be unplugged, but a data loader would trip on them."""
        origin = self.origin
        if origin and (gone := [name for name in names if not os.path.lexists(f"{origin.folder}/{name}")]):
            log.warning("%d recorded photos are no longer there, such as %s", len(gone), one_line(min(gone)))

    def _find_leftovers(self) -> None:
        """A killed run may leave a half-written file. One that outlasts this run cannot be a live run's."""
        folders = set()
        for name in {name.rpartition("/")[0]: name for name in self.inputs.names}.values():
            if self.sidecars:
                folders.add(Path(self.inputs.path(name)).parent)
            if self.pictures:
                folders.add(self.pictures.path(self._recorded_name(name)).parent)
        if self.origin:
            folders.add(self.origin.home)
        self._leftovers = [path for folder in folders for path in folder.glob(_PARTIAL)]

    @contextmanager
    def _reporting(self, subject: str | Path) -> Iterator[None]:
        """One file that cannot be written fails its photo. A full disk would fail all, so it ends the run."""
        try:
            yield
        except PhotoError as error:
            self._fail(error)
        except OSError as error:
            if error.errno in _DISK_FULL:
                raise unwritable(subject, error) from error
            self._fail(PhotoError(str(subject), f"cannot be written: {error.strerror}"))

    def _fail(self, error: PhotoError) -> None:
        self.tally.failed += 1
        log.error("%s: %s", shown(error.name), error.cause)


def shown(path: str) -> str:
    """Short where it can be, and with nothing in it that a terminal would obey."""
    return one_line(path.removeprefix(f"{Path.cwd()}{os.sep}"))
